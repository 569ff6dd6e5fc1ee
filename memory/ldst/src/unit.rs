//! The load/store pipeline.

mod side_caches;

use warpsim_cache::{Cache, CachePolicies};
use warpsim_model::{
    AccessKind, Cycle, Fault, Invalid, NEVER, Packet, PerKernel, Port, State, Stepping, Tally, WarpAccess, WarpSet,
    WarpSlot, WorkingSet, counters,
};

use self::side_caches::{FIRST_CACHE_TICKET, SideCaches};
use crate::l1::L1;
use crate::ledger::{Ledger, Piece};
use crate::plan::Planner;
use crate::profiler::Profiler;
use crate::{LdstConfig, LdstPolicies, Owner};

counters! {
    struct LdstCounters {
        /// Instructions with an active lane in each space.
        global_instructions,
        local_instructions,
        shared_instructions,
        constant_instructions,
        /// Requests that the coalescer made.
        memory_requests,
        /// Passes of shared accesses, and those of them beyond each one's first.
        shared_passes,
        shared_bank_conflicts,
        /// Passes of constant accesses beyond the first.
        constant_replays,
    }
}

/// The SM, as the unit sees it. Tickets are those of [`Owner`].
pub trait Core {
    /// Claims the register bank of an instruction's result for this cycle, unless another result has it.
    fn claim_bank(&mut self, ticket: u32) -> bool;

    /// A load has all its data, or a store has handed on all its requests.
    fn complete(&mut self, ticket: u32);
    /// The instruction cache has a warp's next instructions.
    fn fetched(&mut self, _warp: WarpSlot) {}
    /// It had to refuse the warp's fetch, and may take it now.
    fn fetch_again(&mut self, _warp: WarpSlot) {}
}

/// An instruction that has been prepared, and has not finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(u32);

pub struct LoadStoreUnit {
    config: LdstConfig,
    sm: u16,
    planner: Planner,
    ledger: Ledger,
    /// The instruction that is handing on its requests, and the cycle of its last shared or constant pass.
    current: Option<(u32, Cycle)>,
    /// Whether it waits for an L1 bank, which only a look-up can free, or for a fill of a read-only cache.
    is_stalled: bool,
    side_caches: SideCaches,
    /// An instruction that starts before this cycle waits for it.
    next_turn: Cycle,
    shared_pipeline: Port<u32>,
    /// Requests on their way past L1, if that takes time.
    skipping: Port<Packet>,
    l1: L1,
    replies: Port<Packet>,
    /// A reply that skipped L1, on its way to the write-back port.
    direct: Option<Piece>,
    writing_back: Option<Piece>,
    /// Which of the port's three clients goes first.
    first_client: usize,
    counters: PerKernel<LdstCounters>,
    profiler: Option<Box<Profiler>>,
}

impl LoadStoreUnit {
    pub fn new(config: &LdstConfig, sm: u16, policies: &LdstPolicies, caches: &CachePolicies) -> Result<Self, Invalid> {
        config.validate()?;
        Ok(Self {
            config: config.clone(),
            sm,
            planner: Planner::new(config, policies)?,
            ledger: Ledger::new(),
            current: None,
            is_stalled: false,
            side_caches: SideCaches::new(config, caches)?,
            next_turn: 0,
            skipping: Port::new(config.skip_latency as usize),
            shared_pipeline: Port::new(config.shared_latency as usize),
            l1: L1::new(config, caches)?,
            replies: Port::new(config.reply_buffer as usize),
            direct: None,
            writing_back: None,
            first_client: 0,
            counters: PerKernel::default(),
            profiler: None,
        })
    }

    /// Coalesces an access as its instruction issues. Its local addresses have been through
    /// [`crate::LocalMemoryMap::apply`].
    pub fn prepare(&mut self, access: &WarpAccess, local_word_stride: u64, owner: Owner) -> Result<Handle, Fault> {
        let index = self.ledger.open();
        let plan = &mut self.ledger.plans[index as usize];
        (plan.owner, plan.outstanding) = (owner, 1);
        self.planner.plan(access, local_word_stride, plan)?;

        let counters = self.counters.of(owner.origin.kernel);
        counters.global_instructions += u64::from(!access.global.is_empty());
        counters.local_instructions += u64::from(!access.local.is_empty());
        counters.shared_instructions += u64::from(!access.shared.is_empty());
        counters.constant_instructions += u64::from(!access.constant.is_empty());
        counters.memory_requests += plan.segments.len() as u64;
        counters.shared_bank_conflicts += u64::from(plan.shared_passes.saturating_sub(1));
        counters.shared_passes += u64::from(plan.shared_passes);
        if let Some(profiler) = &mut self.profiler {
            profiler.on_plan(plan);
        }
        counters.constant_replays += u64::from(plan.constant_passes.saturating_sub(1));
        if plan.kind == AccessKind::Write {
            self.ledger.begin_store(owner.warps);
        }
        Ok(Handle(index))
    }

    #[inline]
    pub fn can_start(&self) -> bool {
        self.current.is_none()
    }

    /// Takes an instruction after the tick of cycle `now`. Its work begins in the next cycle.
    #[inline]
    pub fn start(&mut self, handle: Handle, now: Cycle) {
        let plan = &mut self.ledger.plans[handle.0 as usize];
        // Lines that are read from a cache take their cycles one by one, later.
        let passes = plan.shared_passes + if plan.read_only_lines.is_empty() { plan.constant_passes } else { 0 };
        let begin = now.max(self.next_turn);
        self.next_turn = begin + Cycle::from(self.config.instruction_interval);
        self.current = Some((handle.0, begin + Cycle::from(passes.max(1))));
        if plan.is_texture {
            plan.outstanding += 1;
            self.ledger.fetching_texels.push_back(handle.0);
        }
    }

    /// Where replies come in, each stamped with the cycle in which the unit may take it.
    #[inline]
    pub fn replies(&mut self) -> &mut Port<Packet> {
        &mut self.replies
    }

    /// Warps that have a store which is not acknowledged yet.
    #[inline]
    pub fn storing(&self) -> WarpSet {
        self.ledger.storing
    }

    /// The first cycle in which a tick could do something. It may lie in the past.
    #[inline]
    pub fn next_work(&self) -> Cycle {
        let cache = &self.l1.cache;
        if self.writing_back.is_some() || self.direct.is_some() || cache.has_filled() || cache.outgoing_len() > 0 {
            return 0;
        }
        let current = self.current.filter(|_| !self.is_stalled).map_or(NEVER, |(_, at)| at);
        let current = current.min(self.side_caches.next_work).min(self.ledger.filtering.next_arrival());
        let current = current.min(self.skipping.next_arrival());
        current.min(self.shared_pipeline.next_arrival()).min(self.l1.next_lookup()).min(self.replies.next_arrival())
    }

    /// Requests go into `outbox`, stamped with `now`.
    pub fn tick(&mut self, now: Cycle, stepping: Stepping, outbox: &mut Port<Packet>, core: &mut impl Core) {
        self.write_back(now, core);
        self.take_reply(now, core);
        if outbox.has_room()
            && let Some(miss) = self.l1.cache.take_outgoing()
        {
            outbox.send(now, miss);
            self.l1.retry(now);
        }
        if outbox.has_room()
            && let Some(request) = self.skipping.receive(now)
        {
            outbox.send(now, request);
        }
        if stepping.next(now, self.l1.next_lookup()) == now {
            self.l1.look_up(now, |request, lookup, is_done| {
                if let Some(profiler) = &mut self.profiler {
                    let plan = &self.ledger.plans[request.ticket as usize];
                    profiler.on_look_up(plan, lookup);
                }
                if is_done {
                    self.ledger.settle(Piece::of(request), core);
                }
            });
        }
        if let Some((index, _)) = self.current.filter(|&(_, at)| at <= now) {
            self.hand_on(index, now, outbox, core);
        }
        if self.side_caches.next_work <= now {
            self.tick_side_caches(now, outbox, core);
        }
        if !self.ledger.fetching_texels.is_empty() || !self.ledger.filtering.is_empty() {
            self.ledger.filter(now, self.config.texture_latency.into(), core);
        }
    }

    #[inline]
    fn write_back(&mut self, now: Cycle, core: &mut impl Core) {
        if let Some(piece) = self.writing_back {
            if !core.claim_bank(self.ledger.plans[piece.plan as usize].owner.ticket) {
                return;
            }
            self.writing_back = None;
            self.ledger.settle(piece, core);
        }
        let waiting = u32::from(self.shared_pipeline.next_arrival() <= now)
            | u32::from(self.direct.is_some()) << 1
            | u32::from(self.l1.cache.has_filled()) << 2;
        if waiting == 0 {
            return;
        }
        let after_first = waiting >> self.first_client << self.first_client;
        let client = if after_first == 0 { waiting } else { after_first }.trailing_zeros() as usize;
        self.first_client = client + 1;
        self.writing_back = match client {
            0 => self.shared_pipeline.receive(now).map(Piece::one),
            1 => self.direct.take(),
            _ => {
                self.l1.retry(now);
                self.l1.cache.take_filled().map(|request| Piece::of(&request))
            }
        };
    }

    #[inline]
    fn take_reply(&mut self, now: Cycle, core: &mut impl Core) {
        let Some(reply) = self.replies.peek(now) else { return };
        if reply.kind != AccessKind::Write && reply.ticket < FIRST_CACHE_TICKET && self.direct.is_some() {
            return;
        }
        if let Some(profiler) = &mut self.profiler {
            profiler.on_reply(reply, &self.ledger.plans, &self.l1.cache);
        }
        match (reply.kind, reply.ticket) {
            (AccessKind::Write, Cache::OWN_TICKET) => {}
            (AccessKind::Write, _) => self.ledger.settle(Piece::of(reply), core),
            (_, Cache::OWN_TICKET) => {
                self.l1.cache.fill(&reply.segment);
                self.l1.retry(now);
            }
            (_, FIRST_CACHE_TICKET..) => self.fill_side_cache(&reply.clone(), now, core),

            _ => self.direct = Some(Piece::of(reply)),
        }
        self.replies.take();
    }

    fn hand_on(&mut self, index: u32, now: Cycle, outbox: &mut Port<Packet>, core: &mut impl Core) {
        if !self.ledger.plans[index as usize].read_only_lines.is_empty() {
            // Only a fill can help, and trying sooner would make stepping every cycle differ.
            if self.is_stalled || self.read_next_line(index, now) {
                return;
            }
        }
        let plan = &mut self.ledger.plans[index as usize];
        self.is_stalled = false;
        if plan.shared_passes > 0 && plan.kind != AccessKind::Write {
            if !self.shared_pipeline.has_room() {
                return;
            }
            self.shared_pipeline.send(now + Cycle::from(self.config.shared_latency), index);
            (plan.shared_passes, plan.outstanding) = (0, plan.outstanding + 1);
        }
        let (mut used_banks, mut has_sent) = (0u32, false);
        while let Some(&segment) = plan.segments.get(plan.next_segment) {
            let request = Packet::new(segment, plan.kind, plan.owner.origin, self.sm, index);
            let is_local = plan.next_segment >= plan.first_local;
            if plan.skips_l1 && !is_local {
                let latency = Cycle::from(self.config.skip_latency);
                let port = if latency == 0 { &mut *outbox } else { &mut self.skipping };
                if has_sent || !port.has_room() {
                    return;
                }
                port.send(now + latency, request);
                has_sent = true;
            } else {
                let bank = self.l1.bank_of(segment.address);
                if used_banks >> bank & 1 != 0 {
                    return;
                }
                if !self.l1.has_room(bank) {
                    self.is_stalled = true;
                    return;
                }
                self.l1.enter(bank, now, request, is_local);
                used_banks |= 1 << bank;
            }
            plan.next_segment += 1;
            plan.outstanding += segment.sector_count();
        }
        self.current = None;
        if plan.kind == AccessKind::Write {
            core.complete(plan.owner.ticket);
        }
        self.ledger.settle(Piece::one(index), core);
    }

    /// Called before a window. Only speed depends on it.
    pub fn warm_up(&mut self) {
        self.l1.cache.warm_up();
    }

    #[doc(hidden)]
    pub fn add_working_set(&self, set: &mut WorkingSet) {
        self.ledger.add_working_set(set);
        self.planner.add_working_set(set);
        self.shared_pipeline.add_working_set(set);
        self.replies.add_working_set(set);
        self.l1.add_working_set(set);
        self.profiler.iter().for_each(|profiler| profiler.profile.add_working_set(set));
    }

    /// Starts counting for each instruction.
    pub fn start_profile(&mut self) {
        self.profiler = Some(Box::default());
    }

    /// Sizes L1 for an SM whose blocks need this much shared memory.
    pub fn share_with(&mut self, shared_bytes: u64) {
        self.l1.cache.resize(self.config.l1_ways(shared_bytes));
        self.l1.retry(0);
    }

    /// The SM has run out of blocks.
    pub fn on_idle(&mut self) {
        if self.config.flush_when_idle {
            self.invalidate_l1(0);
        }
    }

    pub fn invalidate_l1(&mut self, now: Cycle) {
        self.l1.cache.invalidate();
        self.l1.retry(now);
    }

    pub fn take_fault(&mut self) -> Option<Fault> {
        self.l1.cache.take_fault().or_else(|| self.side_caches.take_fault())
    }

    /// It has no work.
    pub fn checkpoint(&mut self, state: &mut State) {
        state.keep("next_turn", &mut self.next_turn);
        state.keep_if("first_client", &mut self.first_client, |&client| client <= 3);
        state.within("l1", |state| self.l1.cache.checkpoint(state));
        self.planner.checkpoint(state);
        self.side_caches.checkpoint(state);
    }

    pub fn drain_counters(&mut self, tally: &mut Tally) {
        self.counters.drain("", tally);
        self.planner.drain_counters(tally);
        self.l1.drain_counters(tally);
        self.side_caches.drain_counters(tally);
        if let Some(profiler) = self.profiler.as_mut().filter(|_| !tally.is_sample()) {
            tally.recording.profile.absorb(&mut profiler.profile, |kernel| kernel);
        }
    }
}
