//! The L1 data cache behind its banks' delay stages.

use warpsim_cache::{Cache, CachePolicies, Lookup};
use warpsim_model::{
    AccessKind, Bits, Cycle, Invalid, NEVER, Packet, PerKernel, Port, SECTOR_BYTES, Stall, Tally, counters,
};

use crate::LdstConfig;

counters! {
    struct BankCounters {
        /// Cycles for which a request that the cache refused held up its bank.
        stall_cycles,
    }
}

struct Bank {
    /// Each request, and whether it is local.
    stages: Port<(Packet, bool)>,
    stall: Stall,
}

pub(crate) struct L1 {
    pub(crate) cache: Cache,
    banks: Vec<Bank>,
    /// One bit for each bank that holds a request.
    occupied: u64,
    latency: Cycle,
    /// No bank has a request at its tags before this.
    next_lookup: Cycle,
    /// Whether a bank's first request has been refused.
    has_refused: bool,

    counters: PerKernel<BankCounters>,
}

impl L1 {
    pub(crate) fn new(config: &LdstConfig, policies: &CachePolicies) -> Result<Self, Invalid> {
        let bank = |_| Bank { stages: Port::new(config.l1_latency as usize), stall: Stall::default() };
        Ok(Self {
            cache: Cache::new(&config.l1, config.l1_ways(0), policies).map_err(Invalid::under("l1"))?,
            banks: (0..config.l1_banks).map(bank).collect(),
            occupied: 0,
            latency: config.l1_latency.into(),
            next_lookup: NEVER,
            has_refused: false,

            counters: PerKernel::default(),
        })
    }

    #[inline]
    pub(crate) fn bank_of(&self, address: u64) -> usize {
        (address / SECTOR_BYTES) as usize & (self.banks.len() - 1)
    }

    #[inline]
    pub(crate) fn has_room(&self, bank: usize) -> bool {
        self.banks[bank].stages.has_room()
    }

    #[inline]
    pub(crate) fn enter(&mut self, bank: usize, now: Cycle, request: Packet, is_local: bool) {
        self.banks[bank].stages.send(now + self.latency, (request, is_local));

        self.occupied |= 1 << bank;
        self.next_lookup = self.next_lookup.min(now + self.latency);
    }

    #[inline]
    pub(crate) fn next_lookup(&self) -> Cycle {
        self.next_lookup
    }

    /// Lets refused requests try again at `now`, because the cache has changed.
    #[inline]
    pub(crate) fn retry(&mut self, now: Cycle) {
        if self.has_refused {
            self.next_lookup = self.next_lookup.min(now);
        }
    }

    /// Looks up each bank's first request. `seen` gets each, and whether it needs no reply: a read hit, or a store
    /// that stays.
    #[inline]
    pub(crate) fn look_up(&mut self, now: Cycle, mut seen: impl FnMut(&Packet, Lookup, bool)) {
        let mut has_changed = false;
        (self.next_lookup, self.has_refused) = (NEVER, false);
        for index in Bits(self.occupied) {
            let bank = &mut self.banks[index];
            if let Some((request, is_local)) = bank.stages.peek(now) {
                let Ok(lookup) = self.cache.access(request, *is_local, || request.segment.address) else {
                    bank.stall.begin(now);
                    self.has_refused = true;
                    continue;
                };
                let is_done = match request.kind {
                    AccessKind::Write => !self.cache.passed_store_on(),
                    _ => lookup == Lookup::Hit,
                };
                seen(request, lookup, is_done);
                match bank.stall.end(now) {
                    0 => {}
                    cycles => self.counters.of(request.origin.kernel).stall_cycles += cycles,
                }
                bank.stages.take();
                self.occupied &= !(u64::from(bank.stages.is_empty()) << index);
                has_changed = true;
            }
            self.next_lookup = self.next_lookup.min(bank.stages.next_arrival());
        }
        if has_changed {
            self.retry(now + 1);
        }
    }

    pub(crate) fn add_working_set(&self, set: &mut warpsim_model::WorkingSet) {
        self.banks.iter().for_each(|bank| bank.stages.add_working_set(set));
        set.add(&self.banks[..]);
        self.cache.add_working_set(set);
    }

    pub(crate) fn drain_counters(&mut self, tally: &mut Tally) {
        self.cache.drain_counters("l1d_", tally);
        self.counters.drain("l1d_", tally);
    }
}
