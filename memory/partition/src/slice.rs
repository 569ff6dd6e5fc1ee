//! One L2 slice and its queues. Times here are L2 cycles, except in `replies` and `to_dram`.

use std::ops::Range;

use warpsim_cache::{Cache, CachePolicies, Lookup};
use warpsim_dram::AddressMap;
use warpsim_model::{
    AccessKind, Bits, Cycle, Invalid, NEVER, Packet, PerKernel, Port, SECTOR_BYTES, SECTORS_PER_LINE, Stall, State,
    Tally, WorkingSet, counters, keep,
};

use crate::{MemoryConfig, PartitionClocks};

counters! {
    struct SliceCounters {
        /// L2 cycles for which a request that the cache refused held up its slice.
        stall_cycles,
    }
}

pub struct Slice {
    pub(crate) cache: Cache,
    pub(crate) skips_cache: bool,
    clocks: PartitionClocks,
    /// The request network's output.
    pub arrivals: Port<Packet>,
    /// The delay and the input queue in one: a request is in the input queue once its stamp has passed.
    requests: Port<Packet>,
    /// Stamped in network cycles. The owner sets its room for each window.
    pub replies: Port<Packet>,
    /// Stamped in DRAM cycles.
    pub(crate) to_dram: Port<Packet>,
    pub(crate) from_dram: Port<Packet>,
    latency: Cycle,
    port_bytes: u32,
    write_cycles: u32,
    /// With more than this many in the input queue, a packet that splits into sectors might not fit.
    input_limit: usize,
    /// When, in this window, the input queue was too full to take a packet.
    refusing: Vec<Range<Cycle>>,
    /// The earliest cycle for the next of each.
    admit_at: Cycle,
    leave_delay_at: Cycle,
    look_up_at: Cycle,
    inject_at: Cycle,
    /// The cache has refused the first request, and nothing has changed since.
    is_refused: bool,
    stall: Stall,
    counters: PerKernel<SliceCounters>,
}

impl Slice {
    pub(crate) fn new(
        config: &MemoryConfig,
        clocks: PartitionClocks,
        policies: &CachePolicies,
    ) -> Result<Self, Invalid> {
        Ok(Self {
            cache: Cache::new(&config.l2, 0, policies).map_err(Invalid::under("l2"))?,
            skips_cache: config.skips_l2,
            clocks,
            arrivals: Port::unbounded(),
            requests: Port::unbounded(),
            replies: Port::unbounded(),
            to_dram: Port::new(config.to_dram_queue as usize),
            from_dram: Port::new(config.from_dram_queue as usize),
            latency: clocks.core_to_l2.at_or_after(config.l2_latency.into()),
            port_bytes: config.l2_port_bytes,
            write_cycles: config.l2_write_cycles,
            input_limit: config.input_queue as usize - SECTORS_PER_LINE,
            refusing: Vec::new(),
            admit_at: 0,
            leave_delay_at: 0,
            look_up_at: 0,
            inject_at: 0,
            is_refused: false,
            stall: Stall::default(),
            counters: PerKernel::default(),
        })
    }

    /// Takes packets from `arrivals`, one in each of the window's cycles in which the input queue had room. The
    /// window is in core cycles, and the partition has run it already.
    pub fn admit(&mut self, window: &Range<Cycle>) {
        let window = self.clocks.core_to_l2.span(window);
        self.note_if_full(window.end);
        let mut refusing = self.refusing.iter().peekable();
        loop {
            let mut now = self.arrivals.next_arrival().max(self.admit_at).max(window.start);
            while let Some(refusal) = refusing.next_if(|refusal| refusal.start <= now) {
                now = now.max(refusal.end);
            }
            let Some(packet) = self.arrivals.peek(now).filter(|_| now < window.end) else { break };
            self.admit_at = now + 1;
            let mut delay = |packet| {
                let at = self.leave_delay_at.max(now + self.latency + 1);
                self.leave_delay_at = at + 1;
                self.requests.send(at, packet);
            };
            if !self.cache.is_sectored() || u64::from(packet.segment.bytes) == SECTOR_BYTES {
                delay(*packet);
                self.arrivals.take();
                continue;
            }
            // Nobody waits for a write-back, so its clean sectors need no answer.
            let is_write_back = packet.kind == AccessKind::Write && packet.ticket == Cache::OWN_TICKET;
            for sector in
                Bits(if is_write_back { packet.segment.used_sectors() } else { packet.segment.sectors() }.into())
            {
                let mut part = *packet;
                part.segment = packet.segment.sector(sector);
                delay(part);
            }
            self.arrivals.take();
        }
        self.refusing.clear();
    }

    /// Records for how long before `until` the input queue, as it is now, has been too full.
    #[inline]
    fn note_if_full(&mut self, until: Cycle) {
        let since = self.requests.arrival_at(self.input_limit);
        if since < until {
            match self.refusing.last_mut() {
                Some(last) if since <= last.end => last.end = until,
                _ => self.refusing.push(since..until),
            }
        }
    }

    /// The first cycle in which a tick could do something. It may lie in the past.
    #[inline]
    pub(crate) fn next_work(&self) -> Cycle {
        if self.cache.has_filled() || self.cache.outgoing_len() > 0 {
            return 0;
        }
        let look_up = if self.is_refused { NEVER } else { self.requests.next_arrival().max(self.look_up_at) };
        look_up.min(self.from_dram.next_arrival())
    }

    pub(crate) fn tick(&mut self, now: Cycle, map: &dyn AddressMap) {
        if self.skips_cache {
            return self.pass_through(now);
        }
        if self.replies.has_room()
            && let Some(request) = self.cache.take_filled()
        {
            self.reply(now, request);
            self.is_refused = false;
        }
        if let Some(fetch) = self.from_dram.receive(now) {
            self.cache.fill(&fetch.segment);
            self.is_refused = false;
        }
        if self.to_dram.has_room()
            && let Some(miss) = self.cache.take_outgoing()
        {
            self.to_dram.send(self.clocks.l2_to_dram.after(now), miss);
            self.is_refused = false;
        }
        if now >= self.look_up_at && self.replies.has_room() && self.to_dram.has_room() {
            self.look_up(now, map);
        }
    }

    fn pass_through(&mut self, now: Cycle) {
        if self.replies.has_room()
            && let Some(reply) = self.from_dram.receive(now)
        {
            self.reply(now, reply);
        }
        if self.to_dram.has_room()
            && let Some(&request) = self.requests.peek(now)
        {
            self.note_if_full(now + 1);
            self.requests.take();
            self.to_dram.send(self.clocks.l2_to_dram.after(now), request);
        }
    }

    fn look_up(&mut self, now: Cycle, map: &dyn AddressMap) {
        let Some(&request) = self.requests.peek(now) else { return };
        let Ok(lookup) = self.cache.access(&request, false, || map.within_slice(request.segment.address)) else {
            self.is_refused = true;
            return self.stall.begin(now);
        };
        self.note_if_full(now + 1);
        self.requests.take();

        match self.stall.end(now) {
            0 => {}
            cycles => self.counters.of(request.origin.kernel).stall_cycles += cycles,
        }
        let moved = if lookup == Lookup::Hit { request.segment.sector_count() } else { self.cache.evicted_sectors() };
        let least = if request.kind == AccessKind::Write { self.write_cycles } else { 0 };
        self.look_up_at = now + Cycle::from((moved * SECTOR_BYTES as u32).div_ceil(self.port_bytes).max(least));
        if lookup == Lookup::Hit || request.kind == AccessKind::Write {
            let mut request = request;
            request.hit_l2 = lookup == Lookup::Hit;
            self.reply(now, request);
        }
    }

    #[inline]
    fn reply(&mut self, now: Cycle, request: Packet) {
        let at = self.inject_at.max(self.clocks.l2_to_network.after(now));
        self.inject_at = at + 1;
        self.replies.send(at, request);
    }

    /// Lets a refused request try again, after the cache was changed from outside.
    pub(crate) fn retry(&mut self) {
        self.is_refused = false;
    }

    pub(crate) fn add_working_set(&self, set: &mut WorkingSet) {
        [&self.requests, &self.replies, &self.to_dram, &self.from_dram]
            .iter()
            .for_each(|port| port.add_working_set(set));
        self.cache.add_working_set(set);
    }

    pub(crate) fn checkpoint(&mut self, state: &mut State) {
        keep!(state, self => admit_at, leave_delay_at, look_up_at, inject_at);
        self.cache.checkpoint(state);
    }

    pub(crate) fn drain_counters(&mut self, tally: &mut Tally) {
        self.cache.drain_counters("l2_", tally);
        self.counters.drain("l2_", tally);
    }
}
