//! Loads and stores.

use smallvec::SmallVec;
use warpsim_model::{
    AccessKind, CacheHint, CommitWait, DeferredAccess, Effect, FaultKind, LaneMask, LaneWords, Lanes, Loaded, OpClass,
    WARP_SIZE,
};
use warpsim_ptx::{Error, Literal, Operand, Space, Type};

use super::hints;
use crate::CallParameters;
use crate::bounds::Attempt;
use crate::context::{Context, Outcome, fault};
use crate::lowering::{Lowered, Lowering};
use crate::registers::{Destination, Extension, Registers, Source, per_lane, select};
use crate::spaces::{in_window, little_endian, window_of};

/// Where and how an instruction reaches memory.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    /// `None` for a generic address.
    space: Option<Space>,
    base: Source,
    offset: u64,
    kind: AccessKind,
    hint: CacheHint,
    pub(crate) element: Type,
    pub(crate) attempt: Attempt,
    /// False for a call's parameter that stands for a register.
    is_timed: bool,
    names_parameter: bool,
}

/// The memory-model modifiers of an access.
pub(crate) struct Ordering {
    pub(crate) is_strong: bool,
    /// It acquires at a scope beyond the block.
    pub(crate) acquires: bool,
}

impl Ordering {
    /// A release needs nothing: accesses commit in program order.
    pub(crate) fn take(op: &mut Lowering<'_>) -> Self {
        let semantics = op.one_of(&["weak", "volatile", "relaxed", "acquire", "release", "acq_rel"]);
        let is_device_wide = !matches!(op.one_of(&["cta", "cluster", "gpu", "sys"]), Some("cta" | "cluster"));
        Self {
            is_strong: semantics.is_some_and(|name| name != "weak"),
            acquires: is_device_wide && matches!(semantics, Some("acquire" | "acq_rel")),
        }
    }
}

fn cache_hint(op: &mut Lowering<'_>, ordering: &Ordering) -> CacheHint {
    op.flag("mmio");
    match (op.one_of(&["ca", "cg", "cv", "wb"]), op.flag("nc")) {
        (Some("cg"), _) => CacheHint::SkipL1,
        (Some("cv"), _) => CacheHint::Coherent,
        _ if ordering.is_strong => CacheHint::Coherent,
        (_, true) => CacheHint::ReadOnly,
        _ => CacheHint::Default,
    }
}

/// The type and the number of elements.
pub(crate) fn shape(op: &mut Lowering<'_>) -> Result<(Type, usize), Error> {
    if op.flag("b128") {
        return Ok((Type::B64, 2));
    }
    let (element, count) = (op.ty()?, op.one_of(&["v2", "v4"]).map_or(1, |name| if name == "v2" { 2 } else { 4 }));
    if element == Type::Pred || element.bytes() as usize * count > 16 {
        Err(op.unsupported())
    } else {
        Ok((element, count))
    }
}

impl Place {
    /// Takes the state space and the address operand.
    pub(crate) fn take(
        op: &mut Lowering<'_>,
        kind: AccessKind,
        hint: CacheHint,
        (element, count): (Type, usize),
    ) -> Result<Self, Error> {
        let mut space = op.modifier(Space::parse);
        let names_parameter = space == Some(Space::Parameter);
        let Operand::Address(base, offset) = op.operand()? else { return Err(op.bad_operand("an address")) };
        let mut offset = *offset as u64;
        let base = match **base {
            Operand::Symbol(symbol) => {
                let is_in_frame = symbol.space == Space::Local;
                if space.is_some_and(|space| space != symbol.space && !(is_in_frame && space == Space::Parameter)) {
                    return Err(op.bad_operand("a variable in the instruction's state space"));
                }
                (space, offset) = (Some(symbol.space), offset.wrapping_add(symbol.address));
                if is_in_frame && !op.in_kernel() { op.layout.frame_source() } else { op.constant(0, Type::U64) }
            }
            Operand::Literal(Literal::Integer(address)) => op.constant(address as u64, Type::U64),
            Operand::Register { .. } | Operand::Special(_) => {
                // A function's own parameters are in its frame.
                if space == Some(Space::Parameter) && !op.in_kernel() {
                    space = Some(Space::Local);
                }
                op.source_or_wider(base, Type::B32)?
            }
            _ => return Err(op.bad_operand("an address")),
        };
        let is_read_only = matches!(space, Some(Space::Constant | Space::Parameter));
        if space == Some(Space::Register) || is_read_only && kind != AccessKind::Read {
            return Err(op.unsupported());
        }
        let verb = match kind {
            AccessKind::Read => "load",
            AccessKind::Write => "store",
            AccessKind::Atomic => "atomic",
        };
        let attempt = Attempt { verb, bytes: element.bytes() as usize * count };
        let is_timed =
            !names_parameter || space != Some(Space::Local) || op.config.call_parameters == CallParameters::Local;
        op.class = if is_timed { OpClass::Memory } else { OpClass::Simple };
        Ok(Self { space, base, offset, kind, hint, element, attempt, is_timed, names_parameter })
    }

    #[inline(always)]
    fn effect(&self, commit: CommitWait, polls: bool) -> Outcome {
        Ok(if self.is_timed { Effect::Memory { commit, polls } } else { Effect::None })
    }

    /// Fills in the step's access: each lane's address and space. Returns the lanes that are in parameter space.
    #[inline(always)]
    pub(crate) fn locate(&self, context: &mut Context<'_, '_>) -> Outcome<LaneMask> {
        self.locate_lanes(context, context.lanes())
    }

    /// For an instruction that works only on shared memory. Returns the lanes' offsets in it, and 0 for other lanes.
    #[inline(always)]
    pub(crate) fn locate_shared(&self, context: &mut Context<'_, '_>, lanes: LaneMask) -> Outcome<Lanes<u32>> {
        self.locate_lanes(context, lanes)?;
        let access = &context.step.details.access;
        if let Some(lane) = (lanes - access.shared).lowest() {
            let what = format!("this instruction needs an address in shared memory, not {:#x}", access.addresses[lane]);
            return fault(lane, FaultKind::IllegalAddress, what);
        }
        context.shared_offsets(self.attempt, lanes)
    }

    #[inline(always)]
    pub(crate) fn locate_lanes(&self, context: &mut Context<'_, '_>, lanes: LaneMask) -> Outcome<LaneMask> {
        let bases = context.registers.read_any(self.base);
        let access = &mut context.step.details.access;
        access.reset(self.kind, self.hint, self.attempt.bytes as u8, self.element.bytes() as u8);
        let kept_bits = if self.space.is_some_and(|space| window_of(space) != 0) { u32::MAX.into() } else { u64::MAX };
        access.addresses = per_lane(|lane| bases[lane].wrapping_add(self.offset) & kept_bits);
        context.check_alignment(self.attempt, self.space, lanes)?;
        let (access, mut parameter) = (&mut context.step.details.access, LaneMask::EMPTY);
        match self.space {
            Some(Space::Shared) => access.shared = lanes,
            Some(Space::Local) => access.local = lanes,
            Some(Space::Constant) => access.constant = lanes,
            Some(Space::Parameter) => (access.constant, parameter) = (lanes, lanes),
            Some(_) => access.global = lanes,
            None => {
                let addresses = access.addresses;
                access.shared = lanes & LaneMask::from_fn(|lane| in_window(addresses[lane], Space::Shared));
                access.local = lanes & LaneMask::from_fn(|lane| in_window(addresses[lane], Space::Local));
                parameter = lanes & LaneMask::from_fn(|lane| in_window(addresses[lane], Space::Parameter));
                (access.constant, access.global) = (parameter, lanes - access.shared - access.local - parameter);
                for lane in (lanes - access.global).iter() {
                    access.addresses[lane] &= u64::from(u32::MAX);
                }
            }
        }
        match parameter.lowest() {
            Some(lane) if self.kind != AccessKind::Read => {
                let (address, why) = (access.addresses[lane], "is not allowed: a kernel's parameters are read-only");
                self.attempt.fault(lane, FaultKind::IllegalAddress, Space::Parameter, address, why)
            }
            _ => Ok(parameter),
        }
    }
}

/// Says which register gets a deferred result. It travels through the store log as one number.
#[derive(Clone, Copy)]
pub(crate) struct Token {
    pub(crate) warp: usize,
    pub(crate) lane: usize,
    pub(crate) destination: Destination,
    pub(crate) extension: Extension,
}

impl Token {
    pub(crate) fn encode(self) -> u64 {
        let flags = u8::from(self.destination.is_wide) | u8::from(self.extension.is_signed) << 1;
        let low = u32::from_le_bytes([self.warp as u8, self.lane as u8, self.extension.unused_bits, flags]);
        u64::from(self.destination.row) << 32 | u64::from(low)
    }

    pub(crate) fn decode(token: u64) -> Self {
        let [warp, lane, unused_bits, flags] = (token as u32).to_le_bytes();
        Self {
            warp: warp.into(),
            lane: lane.into(),
            destination: Destination { row: (token >> 32) as u32, is_wide: flags & 1 != 0 },
            extension: Extension { unused_bits, is_signed: flags & 2 != 0 },
        }
    }

    pub(crate) fn write(self, registers: &mut Registers<'_>, value: u64) {
        let (row, value) = (self.destination.row as usize, self.extension.apply(value));
        if self.destination.is_wide {
            bytemuck::cast_slice_mut(&mut registers.rows[row..row + 2])[self.lane] = value;
        } else {
            registers.rows[row].0[self.lane] = value as u32;
        }
    }
}

/// Element `index` of each lane, not yet cut down to its size.
#[inline(always)]
pub(crate) fn element_of(values: &LaneWords, element: Type, index: usize) -> Lanes<u64> {
    let at = index * element.bytes() as usize;
    let (low, high) = (&values[at / 4 % 4], &values[(at / 4 + 1) % 4]);
    per_lane(|lane| (u64::from(high[lane]) << 32 | u64::from(low[lane])) >> (at % 4 * 8))
}

/// The inverse of [`element_of`], for all of a vector's elements.
#[inline(always)]
pub(crate) fn pack_elements(registers: &Registers<'_>, sources: &[Source], element: Type) -> LaneWords {
    let (mut values, unsigned) = ([[0; WARP_SIZE]; 4], Extension { is_signed: false, ..Extension::of(element) });
    for (index, &source) in sources.iter().enumerate() {
        if element.bytes() == 4 && !source.is_wide {
            values[index % 4] = registers.read(source);
            continue;
        }
        let (at, raw) = (index * element.bytes() as usize, registers.read_any(source));
        let placed = per_lane(|lane| unsigned.apply(raw[lane]) << (at % 4 * 8));
        for (half, words) in values.iter_mut().skip(at / 4).take(2).enumerate() {
            *words = per_lane(|lane| words[lane] | (placed[lane] >> (32 * half)) as u32);
        }
    }
    values
}

pub(crate) fn ld(op: &mut Lowering<'_>) -> Lowered {
    let ((element, count), ordering) = (shape(op)?, Ordering::take(op));
    let (has_policy, hint) = (hints::take_advice(op), cache_hint(op, &ordering));
    let destinations: Result<SmallVec<[_; 4]>, _> =
        op.elements(count)?.iter().map(|operand| op.destination_or_wider(operand, element)).collect();
    let (destinations, place) = (destinations?, Place::take(op, AccessKind::Read, hint, (element, count))?);
    hints::take_policy(op, has_policy)?;
    let extension = Extension::of(element);
    if let Some(Operand::Address(base, _)) = op.instruction.operands.last()
        && matches!(**base, Operand::Symbol(symbol) if symbol.space == Space::Parameter)
    {
        return load_known_parameter(op, place, destinations);
    }
    if place.space == Some(Space::Shared) && element.bytes() == 4 && destinations.iter().all(|row| !row.is_wide) {
        return load_shared_words(op, place, destinations, ordering.is_strong);
    }
    op.system(
        #[inline(always)]
        move |context| {
            let parameter = place.locate(context)?;
            let (mut values, mut commit) = ([[0; WARP_SIZE]; 4], CommitWait::Nothing);
            let (access, attempt) = (&context.step.details.access, place.attempt);
            let (global, shared, local) = ((access.global | access.constant) - parameter, access.shared, access.local);
            if !global.is_empty() {
                let loaded = context.step.memory.load(global, &access.addresses, attempt.bytes, &mut values);
                if context.loaded(attempt, &access.addresses, loaded)? == Loaded::AfterCommit {
                    defer_load(context, &place, global, &destinations)?;
                    commit = CommitWait::Issue;
                } else if ordering.acquires {
                    commit = CommitWait::Issue;
                }
            }
            if !shared.is_empty() {
                context.load_shared(attempt, shared, &mut values)?;
            }
            if !local.is_empty() {
                let offsets = context.local_offsets(attempt, local, place.names_parameter)?;
                context.load_local(attempt, local, &offsets, &mut values);
            }
            if !parameter.is_empty() {
                context.load_parameter(attempt, parameter, &mut values)?;
            }
            for (index, &destination) in destinations.iter().enumerate() {
                if element.bytes() == 4 && !destination.is_wide {
                    context.registers.write(destination, &values[index % 4]);
                } else {
                    let raw = element_of(&values, element, index);
                    context.registers.write_any(destination, &per_lane(|lane| extension.apply(raw[lane])));
                }
            }
            place.effect(commit, ordering.is_strong)
        },
    )
}

/// The load of most inner loops, with nothing in it that other spaces and sizes need.
fn load_shared_words(
    op: &Lowering<'_>,
    place: Place,
    destinations: SmallVec<[Destination; 4]>,
    polls: bool,
) -> Lowered {
    op.system(
        #[inline(always)]
        move |context| {
            let (lanes, attempt) = (context.lanes(), place.attempt);
            let bases: Lanes<u32> = match place.base.is_wide {
                true => {
                    let wide = context.registers.read::<u64>(place.base);
                    per_lane(|lane| wide[lane] as u32)
                }
                false => context.registers.read(place.base),
            };
            let offsets = per_lane(|lane| bases[lane].wrapping_add(place.offset as u32));
            let offsets = select(lanes, &offsets, &[0; WARP_SIZE]);
            let access = &mut context.step.details.access;
            access.reset(AccessKind::Read, place.hint, attempt.bytes as u8, 4);
            (access.shared, access.addresses) = (lanes, per_lane(|lane| offsets[lane].into()));
            // No offset is above the bits of all of them together, but that bound can be too high.
            let bits = offsets.iter().fold(0, |bits, offset| bits | offset) as usize;
            if bits & (attempt.bytes - 1) != 0 || bits + attempt.bytes > context.block.shared_bytes as usize {
                context.check_alignment(attempt, place.space, lanes)?;
                context.shared_offsets(attempt, lanes)?;
            }
            for (index, &destination) in destinations.iter().enumerate() {
                context.registers.write(destination, &gather(&context.block.shared[index..], &offsets));
            }
            place.effect(CommitWait::Nothing, polls)
        },
    )
}

/// The word at each lane's byte offset, which is in range. Half a warp often reads one word, or words in a row.
#[inline(always)]
fn gather(words: &[u32], offsets: &Lanes<u32>) -> Lanes<u32> {
    const HALF: usize = WARP_SIZE / 2;
    let mut values = [0; WARP_SIZE];
    for (values, offsets) in values.as_chunks_mut::<HALF>().0.iter_mut().zip(offsets.as_chunks::<HALF>().0) {
        let first = offsets[0];
        let steps_by =
            |stride: u32| (0..HALF).fold(0, |stray, at| stray | offsets[at] ^ (first + stride * at as u32)) == 0;
        match words.get(first as usize / 4..).and_then(<[u32]>::first_chunk) {
            _ if steps_by(0) => *values = [words[first as usize / 4]; HALF],
            Some(row) if steps_by(4) => *values = *row,
            _ => (0..HALF).for_each(|at| values[at] = words[offsets[at] as usize / 4]),
        }
    }
    values
}

/// The commonest load of all: a kernel's parameter, by name.
fn load_known_parameter(op: &Lowering<'_>, place: Place, destinations: SmallVec<[Destination; 4]>) -> Lowered {
    let (start, Attempt { bytes, .. }) = (place.offset as usize, place.attempt);
    if start.saturating_add(bytes) > op.program.parameter_bytes as usize {
        return Err(op.error("this reads beyond the kernel's parameters"));
    }
    let (element_bytes, extension) = (place.element.bytes() as usize, Extension::of(place.element));
    op.system(
        #[inline(always)]
        move |context| {
            let access = &mut context.step.details.access;
            access.reset(AccessKind::Read, CacheHint::Default, bytes as u8, element_bytes as u8);
            (access.constant, access.addresses) = (context.registers.lanes, [place.offset; WARP_SIZE]);
            for (&destination, value) in
                destinations.iter().zip(context.launch.parameters[start..].chunks(element_bytes))
            {
                context.registers.write_any(destination, &[extension.apply(little_endian(value)); WARP_SIZE]);
            }
            Ok(Effect::Memory { commit: CommitWait::Nothing, polls: false })
        },
    )
}

#[cold]
fn defer_load(
    context: &mut Context<'_, '_>,
    place: &Place,
    lanes: LaneMask,
    destinations: &[Destination],
) -> Outcome<()> {
    let (addresses, bytes) = (&context.step.details.access.addresses, place.element.bytes());
    for lane in lanes.iter() {
        for (&destination, offset) in destinations.iter().zip((0..).step_by(bytes as usize)) {
            let token = Token { warp: context.step.warp, lane, destination, extension: Extension::of(place.element) };
            let (address, token) = (addresses[lane] + offset, Some(token.encode()));
            let access = DeferredAccess { address, bytes: bytes as u8, update: None, operands: [0; 2], token };
            let deferred = context.step.memory.defer(lane, access);
            context.logged(place.attempt, addresses, deferred)?;
        }
    }
    Ok(())
}

pub(crate) fn st(op: &mut Lowering<'_>) -> Lowered {
    let ((element, count), ordering) = (shape(op)?, Ordering::take(op));
    let (has_policy, hint) = (hints::take_advice(op), cache_hint(op, &ordering));
    let place = Place::take(op, AccessKind::Write, hint, (element, count))?;
    let sources: Result<SmallVec<[_; 4]>, _> =
        op.elements(count)?.iter().map(|operand| op.source_or_wider(operand, element)).collect();
    let sources = sources?;
    hints::take_policy(op, has_policy)?;
    op.system(
        #[inline(always)]
        move |context| {
            place.locate(context)?;
            let values = pack_elements(&context.registers, &sources, element);
            let (access, attempt) = (&context.step.details.access, place.attempt);
            let (global, shared, local) = (access.global, access.shared, access.local);
            if !global.is_empty() {
                let stored = context.step.memory.store(global, &access.addresses, attempt.bytes, &values);
                context.logged(attempt, &access.addresses, stored)?;
            }
            if !shared.is_empty() {
                context.store_shared(attempt, shared, &values)?;
            }
            if !local.is_empty() {
                let offsets = context.local_offsets(attempt, local, place.names_parameter)?;
                context.store_local(attempt, local, &offsets, &values);
            }
            let commit = if global.is_empty() { CommitWait::Nothing } else { CommitWait::Retirement };
            place.effect(commit, false)
        },
    )
}
