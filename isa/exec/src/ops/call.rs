//! Calls, returns, and memory taken from the stack.
//!
//! Every thread has a stack of its own, so lanes that run together may be at different depths. Each function has its
//! own rows, and only one that can be entered twice saves them.

pub(crate) mod alloca;

use std::ops::Range;

use warpsim_model::{Effect, FaultKind, Lanes, OpClass, Pc, WARP_SIZE};
use warpsim_ptx::{Error, Function, Literal, Operand, Register, Space, Type};

use crate::context::{Context, Outcome, fault};
use crate::lowering::{Body, Lowered, Lowering};
use crate::registers::{Destination, Extension, Registers, Source};
use crate::token::Token;

/// The least that a call takes of a real thread's stack: the return address.
const CALL_BYTES: u32 = 8;
/// CUDA's limit on a thread's local memory.
const MAX_LOCAL_BYTES: u32 = 512 << 10;

struct Record {
    return_to: Pc,
    caller_frame: u32,
    /// What the caller had taken with `alloca`.
    allocated: u32,
    result: Passed<Destination>,
    /// What recursion and `alloca` have taken of the stack, with this call.
    stack_bytes: u32,
}

#[derive(Default)]
pub(crate) struct CallStack {
    records: Vec<Record>,
    saved: Vec<u32>,
    /// The bytes after the current function's frame that it has taken with `alloca`.
    pub(crate) allocated: u32,
}

impl CallStack {
    pub(crate) fn clear(&mut self) {
        self.records.clear();
        self.saved.clear();
        self.allocated = 0;
    }

    /// What is in use of the stack, apart from the current function's `alloca`.
    fn bytes(&self) -> u32 {
        self.records.last().map_or(0, |record| record.stack_bytes)
    }

    /// Saves or restores one lane of a function's registers. A 64-bit register keeps a lane in two neighbouring
    /// words, so which words of a row are the lane's depends on the register that owns it.
    fn swap_registers(
        &mut self,
        registers: &mut Registers<'_>,
        context: (&Function, &[bool]),
        lane: usize,
        saves: bool,
    ) {
        let (function, starts_pair) = context;
        let start = self.saved.len() - if saves { 0 } else { function.rows.len() + function.predicates.len() };
        let mut next = start;
        let mut swap = |value: &mut u32| {
            if saves {
                self.saved.push(*value);
            } else {
                *value = self.saved[next];
                next += 1;
            }
        };
        let words: &mut [u32] = bytemuck::cast_slice_mut(registers.rows);
        let mut row = function.rows.start as usize;
        while row < function.rows.end as usize {
            let width = 1 + usize::from(starts_pair[row]);
            words[row * WARP_SIZE + lane * width..][..width].iter_mut().for_each(&mut swap);
            row += width;
        }
        for predicate in &mut registers.predicates[function.predicates.start as usize..function.predicates.end as usize]
        {
            let mut bit = *predicate >> lane & 1;
            swap(&mut bit);
            *predicate = *predicate & !(1 << lane) | bit << lane;
        }
        if !saves {
            self.saved.truncate(start);
        }
    }
}

/// A call's arguments and result, as ranges of the caller's frame.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) arguments: Vec<Range<u32>>,
    pub(crate) result: Range<u32>,
}

/// Where an argument comes from, or a result goes.
#[derive(Clone)]
enum Passed<R> {
    /// A range of the caller's frame.
    Frame(Range<u32>),
    Register(R),
}

impl<R> Passed<R> {
    fn frame(&self) -> Option<Range<u32>> {
        if let Self::Frame(range) = self { Some(range.clone()) } else { None }
    }
}

/// The next operand, if it is a list.
fn passed<R>(
    op: &mut Lowering<'_>,
    register: impl Fn(&mut Lowering<'_>, &Operand, Type) -> Result<R, Error>,
) -> Result<Vec<Passed<R>>, Error> {
    let Some(Operand::List(items)) = op.peek_operand() else { return Ok(Vec::new()) };
    op.operand()?;
    let frame_bytes = u64::from(op.function().frame_bytes);
    let place = |item: &Operand| {
        let ty = match (item, op.register(item)) {
            (Operand::Symbol(symbol), _)
                if symbol.space == Space::Local && symbol.address.saturating_add(symbol.bytes) <= frame_bytes =>
            {
                return Ok(Passed::Frame(symbol.address as u32..(symbol.address + symbol.bytes) as u32));
            }
            (Operand::Literal(Literal::F32(_)), _) => Type::F32,
            (Operand::Literal(Literal::F64(_)), _) => Type::F64,
            (Operand::Literal(_), _) | (_, Some(Register { bits: 64, .. })) => Type::B64,
            (_, Some(_)) => Type::B32,
            _ => return Err(op.bad_operand("a list of `.param` variables, registers or constants")),
        };
        register(op, item, ty).map(Passed::Register)
    };
    items.iter().map(place).collect()
}

/// What is wrong with calling `callee` with so many arguments and results, if anything is.
fn mismatch(callee: &Function, arguments: usize, results: usize) -> Option<String> {
    let (name, parameters) = (&callee.name, callee.parameters.len());
    // A last parameter with no size takes the arguments of a variadic function, and may be left out.
    let least = parameters - usize::from(callee.parameters.last().is_some_and(Range::is_empty));
    if !(least..=parameters).contains(&arguments) {
        return Some(format!("`{name}` takes {parameters} arguments, but the call has {arguments}"));
    }
    (results > callee.results.len()).then(|| format!("`{name}` has no result, but the call wants one"))
}

pub(crate) fn call(op: &mut Lowering<'_>) -> Lowered {
    op.class = OpClass::Branch;
    op.flag("uni");
    let results = passed(op, |op, operand, ty| op.destination_of(operand, ty))?;
    if results.len() > 1 {
        return Err(op.error("a call with several results is not supported"));
    }
    let target = op.operand()?;
    let arguments = passed(op, |op, operand, ty| op.source_of(operand, ty))?;
    if op.peek_operand() == Some(&Operand::CallHint) {
        op.operand()?;
    }
    let result = results.first().cloned().unwrap_or(Passed::Frame(0..0));
    if let Operand::Extern(name) = target {
        let (Some(result), Some(arguments)) = (result.frame(), arguments.iter().map(Passed::frame).collect()) else {
            return Err(op.error(format_args!("a call of `{name}` must pass its values in `.param` variables")));
        };
        return super::library::call(op, name, Site { arguments, result });
    }
    let named = op.program.functions[1..].iter().find(|function| *target == Operand::Function(function.address));
    if let Some(message) = named.and_then(|callee| mismatch(callee, arguments.len(), results.len())) {
        return Err(op.error(message));
    }
    let (target, frame_bytes) = (op.source_of(target, Type::U64)?, op.function().frame_bytes);
    Ok(Body::System(Box::new(move |context| {
        let (addresses, mut frames) = (context.registers.read::<u64>(target), context.frames());
        context.warp.calls.resize_with(WARP_SIZE, CallStack::default);
        for lane in context.lanes().iter() {
            let functions = &context.launch.code.program.functions[1..];
            let Some(callee) = functions.iter().find(|function| function.address == addresses[lane]) else {
                let what = format!("a call goes to {:#x}, which is not a function's address", addresses[lane]);
                return fault(lane, FaultKind::IllegalTarget, what);
            };
            if let Some(what) = mismatch(callee, arguments.len(), results.len()) {
                return fault(lane, FaultKind::IllegalTarget, what);
            }
            let caller_bytes = frame_bytes + context.warp.calls[lane].allocated;
            enter(context, lane, (&arguments, &result), callee, frames[lane]..frames[lane] + caller_bytes)?;
            frames[lane] += caller_bytes;
        }
        context.registers.write(context.launch.code.layout.frame, &frames);
        Ok(Effect::Call)
    })))
}

fn enter(
    context: &mut Context<'_, '_>,
    lane: usize,
    (arguments, result): (&[Passed<Source>], &Passed<Destination>),
    callee: &Function,
    caller: Range<u32>,
) -> Outcome<()> {
    let stack = &mut context.warp.calls[lane];
    let taken = if callee.is_recursive { CALL_BYTES + callee.local_bytes } else { 0 };
    let stack_bytes = stack.bytes() + stack.allocated + taken;
    let (limit, frame_end) = (context.launch.stack_bytes, caller.end + callee.frame_bytes);
    if stack_bytes > limit || frame_end > MAX_LOCAL_BYTES {
        let (name, depth) = (&callee.name, stack.records.len());
        let what = format!("stack overflow: calling {name}, {depth} calls deep, needs more than {limit} bytes");
        return fault(lane, FaultKind::StackOverflow, what + " (see cudaLimitStackSize)");
    }
    let (return_to, result) = (context.step.pc + 1, result.clone());
    let allocated = std::mem::take(&mut stack.allocated);
    stack.records.push(Record { return_to, caller_frame: caller.start, allocated, result, stack_bytes });
    if callee.is_recursive {
        stack.swap_registers(&mut context.registers, (callee, &context.launch.code.starts_pair), lane, true);
    }
    let local = &mut context.warp.local;
    local.resize(local.len().max(frame_end as usize / 4), [0; WARP_SIZE]);
    for (argument, parameter) in arguments.iter().zip(&callee.parameters) {
        match argument {
            Passed::Frame(range) => copy_words(local, lane, (caller.start, range), (caller.end, parameter)),
            Passed::Register(source) => {
                spill(local, lane, context.registers.read_any(*source)[lane], (caller.end, parameter))
            }
        }
    }
    for (parameter, name) in &callee.register_parameters {
        let register = context.launch.code.program.registers[*name as usize];
        let destination = Destination { row: register.slot, is_wide: register.bits == 64 };
        fill(&mut context.registers, destination, lane, local, (caller.end, parameter));
    }
    context.step.details.targets[lane] = callee.code.start;
    Ok(())
}

/// Each side is a frame and a range in it.
fn copy_words(local: &mut [Lanes<u32>], lane: usize, from: (u32, &Range<u32>), to: (u32, &Range<u32>)) {
    let [source, target] = [from, to].map(|(frame, range)| (frame + range.start) as usize / 4);
    for word in 0..from.1.len().min(to.1.len()).div_ceil(4) {
        local[target + word][lane] = local[source + word][lane];
    }
}

/// Puts a register's value into a range of a frame.
fn spill(local: &mut [Lanes<u32>], lane: usize, value: u64, (frame, range): (u32, &Range<u32>)) {
    let words = &mut local[(frame + range.start) as usize / 4..][..range.len().div_ceil(4)];
    words.iter_mut().zip([value, value >> 32]).for_each(|(words, value)| words[lane] = value as u32);
}

/// The inverse of [`spill`].
fn fill(
    registers: &mut Registers<'_>,
    destination: Destination,
    lane: usize,
    local: &[Lanes<u32>],
    (frame, range): (u32, &Range<u32>),
) {
    let words = &local[(frame + range.start) as usize / 4..][..range.len().div_ceil(4).min(2)];
    let value = words.iter().rev().fold(0, |value, words| value << 32 | u64::from(words[lane]));
    Token { warp: 0, lane, destination, extension: Extension::of(Type::B64) }.write(registers, value);
}

pub(crate) fn ret(op: &mut Lowering<'_>) -> Lowered {
    op.class = OpClass::Branch;
    op.flag("uni");
    if op.in_kernel() {
        return super::control::exit(op);
    }
    let (index, in_register) = (op.instruction.function, passed(op, |op, operand, ty| op.source_of(operand, ty))?);
    Ok(Body::System(Box::new(move |context| {
        let (code, mut frames) = (&context.launch.code, context.frames());
        let function = &code.program.functions[index];
        for lane in context.lanes().iter() {
            let stack = &mut context.warp.calls[lane];
            let Some(record) = stack.records.pop() else { continue };
            let local = &mut context.warp.local;
            if let (Some(Passed::Register(source)), Some(result)) = (in_register.first(), function.results.first()) {
                spill(local, lane, context.registers.read_any(*source)[lane], (frames[lane], result));
            }
            stack.allocated = record.allocated;
            if function.is_recursive {
                stack.swap_registers(&mut context.registers, (function, &code.starts_pair), lane, false);
            }
            if let Some(result) = function.results.first().map(|range| (frames[lane], range)) {
                match &record.result {
                    Passed::Frame(range) => copy_words(local, lane, result, (record.caller_frame, range)),
                    Passed::Register(destination) => fill(&mut context.registers, *destination, lane, local, result),
                }
            }
            (frames[lane], context.step.details.targets[lane]) = (record.caller_frame, record.return_to);
        }
        context.registers.write(code.layout.frame, &frames);
        Ok(Effect::Return)
    })))
}

impl Context<'_, '_> {
    /// Where each lane's current frame starts in its local memory.
    pub(crate) fn frames(&self) -> Lanes<u32> {
        self.registers.read(self.launch.code.layout.frame_source())
    }
}
