//! The values of one running block.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use bytemuck::Zeroable;
use warpsim_model::{
    BlockPlace, CommitWait, Effect, Executed, Fault, FaultKind, Gathered, InstructionSource, LaneMask, Pc, Run,
    ServiceCall, Step, WARP_SIZE,
};

use crate::Launch;
use crate::context::{BlockData, Context, Outcome, WarpData};
use crate::lowering::Body;
use crate::ops::mbarrier::{self, ARRIVAL_TOKEN};
use crate::ops::memory::Token;
use crate::ops::special::reserved_shared;
use crate::registers::{Registers, Row, Source, select};

pub(crate) struct Block {
    launch: Arc<Launch>,
    storage: Storage,
}

struct Storage {
    /// Warp after warp.
    rows: Vec<Row>,
    predicates: Vec<u32>,
    warps: Vec<WarpData>,
    block: BlockData,
}

impl Storage {
    #[inline(always)]
    fn context<'a, 'step>(
        &'a mut self,
        launch: &'a Launch,
        step: &'a mut Step<'step>,
        lanes: LaneMask,
    ) -> Context<'a, 'step> {
        let registers = registers(&mut self.rows, &mut self.predicates, launch, step.warp, lanes);
        Context { registers, warp: &mut self.warps[step.warp], block: &mut self.block, launch, step }
    }

    #[inline(always)]
    fn registers<'a>(&'a mut self, launch: &'a Launch, warp: usize, lanes: LaneMask) -> Registers<'a> {
        registers(&mut self.rows, &mut self.predicates, launch, warp, lanes)
    }
}

#[inline(always)]
fn registers<'a>(
    rows: &'a mut [Row],
    predicates: &'a mut [u32],
    launch: &'a Launch,
    warp: usize,
    lanes: LaneMask,
) -> Registers<'a> {
    let layout = &launch.code.layout;
    Registers {
        rows: &mut rows[warp * layout.rows..],
        predicates: &mut predicates[warp * layout.predicates..],
        constants: &launch.code.constants,
        lanes,
    }
}

impl Block {
    pub(crate) fn new(launch: Arc<Launch>) -> Self {
        let (program, layout, warps) = (&launch.code.program, &launch.code.layout, launch.shape.warps_per_block());
        let user_shared_bytes = match launch.shape.dynamic_shared_bytes {
            0 => program.static_shared_bytes,
            dynamic => program.dynamic_shared_offset + dynamic,
        };
        let shared_bytes =
            if launch.code.uses_reserved_shared { reserved_shared(user_shared_bytes).end } else { user_shared_bytes };
        let shared = vec![0; shared_bytes.div_ceil(4).max(1) as usize];
        let storage = Storage {
            rows: vec![Row::zeroed(); warps * layout.rows],
            predicates: vec![0; warps * layout.predicates],
            warps: std::iter::repeat_with(WarpData::default).take(warps).collect(),
            block: BlockData { shared, shared_bytes, user_shared_bytes, ..BlockData::default() },
        };
        Self { launch, storage }
    }

    /// The part of a run that needs only registers, which are then found once.
    #[inline(always)]
    fn run_arithmetic(&mut self, step: &mut Step<'_>, run: &mut Run) {
        let mut registers = self.storage.registers(&self.launch, step.warp, step.lanes);
        let (mut count, all_threads) = (0, step.lanes.len() as u64);
        for pair in self.launch.code.ops[step.pc as usize..].windows(2) {
            let (Body::Alu(body), [], false) = (&pair[0].body, &*pair[0].prelude, pair[1].is_join) else { break };
            let lanes = step.lanes & registers.test(pair[0].guard);
            if !lanes.is_empty() {
                registers.lanes = lanes;
                body(&mut registers);
            }
            run.threads += if lanes == step.lanes { all_threads } else { lanes.len() as u64 };
            count += 1;
        }
        (step.pc, step.now, run.instructions) = (step.pc + count as Pc, step.now + count, run.instructions + count);
    }

    #[inline(always)]
    fn located<T>(&self, step: &Step<'_>, outcome: Outcome<T>) -> Result<T, Fault> {
        outcome.map_err(|fault| self.fault_at(step.pc, step.warp, fault.lane, fault.kind, &fault.what))
    }
}

impl InstructionSource for Block {
    fn start(&mut self, place: BlockPlace) {
        let Launch { code, shape, .. } = &*self.launch;
        let Storage { rows, warps, block, .. } = &mut self.storage;
        (block.place, block.position) = (place, shape.grid.position(place.index));
        block.shared.fill(0);
        for (index, warp) in warps.iter_mut().enumerate() {
            warp.live = LaneMask::first(shape.block.volume() as usize - index * WARP_SIZE);
            warp.local.clear();
            warp.local.resize(code.program.kernel().frame_bytes as usize / 4, [0; WARP_SIZE]);
            warp.gathering.reset();
            warp.last_errors.clear();
            warp.arrivals.clear();
            warp.calls.iter_mut().for_each(|stack| stack.clear());
            if code.program.functions.len() > 1 {
                rows[index * code.layout.rows + code.layout.frame.row as usize] = Row::zeroed();
            }
        }
    }

    fn execute_run(&mut self, step: &mut Step<'_>, run: &mut Run) -> Result<Executed, Fault> {
        loop {
            self.run_arithmetic(step, run);
            let executed = self.execute(step)?;
            if !self.runs_on(step.pc, executed.effect, run) {
                return Ok(executed);
            }
            run.instructions += 1;
            run.threads += if executed.lanes == LaneMask::ALL { WARP_SIZE } else { executed.lanes.len() } as u64;
            (step.pc, step.now) = (step.pc + 1, step.now + 1);
        }
    }

    #[inline(always)]
    fn runs_on(&self, pc: Pc, effect: Effect, run: &Run) -> bool {
        let is_quiet = match effect {
            Effect::None => true,
            Effect::Memory { commit: CommitWait::Nothing, polls: false } => run.passes_memory,
            _ => false,
        };
        is_quiet && self.launch.code.ops.get(pc as usize + 1).is_some_and(|next| !next.is_join)
    }

    #[inline(always)]
    fn execute(&mut self, step: &mut Step<'_>) -> Result<Executed, Fault> {
        let op = &self.launch.code.ops[step.pc as usize];
        for folded in &op.prelude {
            let lanes = step.lanes;
            match folded {
                Body::Alu(run) => run(&mut self.storage.registers(&self.launch, step.warp, lanes)),
                Body::System(run) | Body::Resumable(run, _) => {
                    let outcome = run(&mut self.storage.context(&self.launch, step, lanes));
                    self.located(step, outcome)?;
                }
                Body::Fixed(_) => {}
            }
        }
        let mut registers = self.storage.registers(&self.launch, step.warp, step.lanes);
        registers.lanes &= registers.test(op.guard);
        let lanes = registers.lanes;
        let effect = match &op.body {
            _ if lanes.is_empty() => Effect::None,
            Body::Alu(run) => {
                run(&mut registers);
                Effect::None
            }
            Body::Fixed(effect) => *effect,
            Body::System(run) | Body::Resumable(run, _) => {
                let outcome = run(&mut self.storage.context(&self.launch, step, lanes));
                self.located(step, outcome)?
            }
        };
        Ok(Executed { lanes, effect })
    }

    fn expect(&mut self, pc: Pc, warp: usize) {
        let registers = self.storage.registers(&self.launch, warp, LaneMask::ALL);
        warpsim_model::prefetch(&registers.predicates[self.launch.code.layout.never.slot as usize]);
        for &row in self.launch.code.rows_ahead.get(pc as usize).into_iter().flatten() {
            registers.prefetch(row.into());
        }
    }

    fn deliver(&mut self, token: u64, value: u64) {
        if token as u32 & ARRIVAL_TOKEN != 0 {
            let Storage { warps, block, .. } = &mut self.storage;
            return warps[usize::from(token as u8)].arrivals.pop_front().map_or((), |pending| pending.arrive(block));
        }
        let token = Token::decode(token);
        let mut registers = self.storage.registers(&self.launch, token.warp, LaneMask::only(token.lane));
        token.write(&mut registers, value);
    }

    fn deliver_reduction(&mut self, pc: Pc, warp: usize, lanes: LaneMask, result: u32) {
        if let Body::Resumable(_, resume) = &self.launch.code.ops[pc as usize].body {
            resume.finish_reduction(&mut self.storage.registers(&self.launch, warp, lanes), result);
        }
    }

    fn answer(&mut self, step: &mut Step<'_>, calls: &[ServiceCall]) -> Result<(), Fault> {
        let Body::Resumable(_, resume) = &self.launch.code.ops[step.pc as usize].body else { return Ok(()) };
        let lanes = step.lanes;
        let outcome = resume.finish_service(&mut self.storage.context(&self.launch, step, lanes), calls);
        self.located(step, outcome)
    }

    #[cold]
    fn fault_at(&self, pc: Pc, warp: usize, lane: usize, kind: FaultKind, what: &str) -> Fault {
        let Launch { code, shape, .. } = &*self.launch;
        let (block, thread) = (self.storage.block.position, shape.block.position((warp * WARP_SIZE + lane) as u64));
        let (name, place) = (code.name(), code.program.describe(pc));
        Fault::new(kind, format!("{what}\n  in kernel {name}, block {block}, thread {thread}\n  at {place}"))
    }

    fn fingerprint(&mut self, pc: Pc, warp: usize, lanes: LaneMask) -> Option<u64> {
        let (program, registers) = (&self.launch.code.program, self.storage.registers(&self.launch, warp, lanes));
        let (instruction, mut hasher) = (&program.instructions[pc as usize], DefaultHasher::new());
        for name in instruction.read().into_iter().chain(instruction.written()) {
            let register = program.registers[name as usize];
            if register.is_predicate() {
                hasher.write_u32(registers.predicates[register.slot as usize] & lanes.0);
                continue;
            }
            let values =
                registers.read_any(Source { row: register.slot, is_constant: false, is_wide: register.rows() == 2 });
            select(lanes, &values, &[0; WARP_SIZE]).hash(&mut hasher);
        }
        Some(hasher.finish())
    }

    fn gatherings(&self, warp: usize) -> Vec<Gathered> {
        let WarpData { gathering, live, .. } = &self.storage.warps[warp];
        gathering.describe(*live)
    }

    fn describe_polled(&self, pc: Pc, address: u64) -> Option<String> {
        let is_barrier = self.launch.code.program.instructions[pc as usize].name() == "mbarrier";
        is_barrier.then(|| mbarrier::describe(&self.storage.block, address as u32))
    }
}
