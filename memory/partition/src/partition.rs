//! Runs the slices and the channel, each on its own clock.

use std::ops::Range;
use std::sync::Arc;

use warpsim_cache::CachePolicies;
use warpsim_dram::{AddressMap, BankRow, Channel, DramPolicies, DramRequest};
use warpsim_model::{
    AccessKind, Cycle, Fault, Invalid, NEVER, Packet, Port, Prefetcher, State, Stepping, Tally, WorkingSet,
};

use crate::{MemoryConfig, MemoryModel, PartitionClocks, Slice};

pub struct Partition {
    slices: Vec<Slice>,
    channel: Channel,
    map: Arc<dyn AddressMap>,
    map_name: String,
    clocks: PartitionClocks,
    banks: usize,
    /// The fixed delay in front of the DRAM scheduler, in DRAM cycles.
    delay: Port<DramRequest>,
    latency: Cycle,
    /// Whether the delay is all there is to DRAM.
    skips_banks: bool,
    /// How many more requests may be between the slices and their replies.
    credits: usize,
    next_slice: usize,
    fault: Option<Fault>,
}

impl Partition {
    pub fn new(
        config: &MemoryConfig,
        clocks: PartitionClocks,
        map: Arc<dyn AddressMap>,
        cache_policies: &CachePolicies,
        dram_policies: &DramPolicies,
    ) -> Result<Self, Invalid> {
        config.validate()?;
        let slices = (0..config.slices_per_channel).map(|_| Slice::new(config, clocks, cache_policies));
        Ok(Self {
            slices: slices.collect::<Result<_, _>>()?,
            channel: Channel::new(&config.dram, dram_policies).map_err(Invalid::under("dram"))?,
            map,
            map_name: config.address_map.name.clone(),
            clocks,
            banks: config.dram.banks as usize,
            delay: Port::unbounded(),
            // To the nearest cycle: a request has already waited for an edge of this clock when it enters.
            latency: clocks.core_to_dram.at_or_before(2 * Cycle::from(config.dram_latency)).div_ceil(2),
            skips_banks: config.model == MemoryModel::FixedDram,
            credits: (config.dram.queue + config.dram.write_queue + config.dram.return_queue + 1) as usize,
            next_slice: 0,
            fault: None,
        })
    }

    #[inline]
    pub fn slices(&mut self) -> &mut [Slice] {
        &mut self.slices
    }

    #[inline]
    fn next_l2_work(&self) -> Cycle {
        self.slices.iter().map(Slice::next_work).fold(NEVER, Cycle::min)
    }

    /// When a request can next enter the delay, for all that the slices know.
    #[inline(always)]
    fn next_miss(&self) -> Cycle {
        let mut next = NEVER;
        for misses in self.slices.iter().map(|slice| &slice.to_dram) {
            if misses.next_arrival() < next && self.credits > 0 && self.has_room_for(misses.peek(NEVER - 1)) {
                next = misses.next_arrival();
            }
        }
        next
    }

    #[inline]
    fn has_room_for(&self, packet: Option<&Packet>) -> bool {
        packet.is_some_and(|packet| self.channel.has_room(packet.kind))
    }

    #[inline(always)]
    fn next_dram_work(&mut self) -> Cycle {
        let may_leave = self.has_room_for(self.delay.peek(NEVER - 1).map(|request| &request.packet));
        let enqueue = if may_leave { self.delay.next_arrival() } else { NEVER };
        self.next_miss().min(enqueue).min(self.channel.finished().next_arrival()).min(self.channel.next_work())
    }

    /// The core cycle in which the partition next has work, or [`NEVER`]. It may lie in the past.
    pub fn next_work(&mut self) -> Cycle {
        let arrivals = self.slices.iter().map(|slice| slice.arrivals.next_arrival());
        let l2 = self.clocks.core_to_l2.inverse().at_or_before(arrivals.fold(self.next_l2_work(), Cycle::min));
        l2.min(self.clocks.core_to_dram.inverse().at_or_before(self.next_dram_work()))
    }

    /// Runs a window of core cycles.
    pub fn run(&mut self, window: &Range<Cycle>, stepping: Stepping) -> Result<(), Fault> {
        self.run_prefetching(&mut Prefetcher::default(), window, stepping)
    }

    #[doc(hidden)]
    pub fn run_prefetching(
        &mut self,
        prefetcher: &mut Prefetcher<'_>,
        window: &Range<Cycle>,
        stepping: Stepping,
    ) -> Result<(), Fault> {
        let (mut l2, mut dram) = (self.clocks.core_to_l2.span(window), self.clocks.core_to_dram.span(window));
        let dram_to_l2 = self.clocks.l2_to_dram.inverse();
        self.slices.iter_mut().for_each(|slice| slice.cache.warm_up());
        let (mut l2_work, mut dram_work) = (self.next_l2_work(), self.next_dram_work());
        loop {
            prefetcher.tick();
            let (l2_next, dram_next) = (stepping.next(l2.start, l2_work), stepping.next(dram.start, dram_work));
            // Where edges coincide, DRAM goes first.
            let dram_as_l2 = if dram_next < dram.end { dram_to_l2.at_or_after(dram_next) } else { NEVER };
            if l2_next < l2.end.min(dram_as_l2) {
                l2_work = NEVER;
                for slice in &mut self.slices {
                    if stepping.next(l2_next, slice.next_work()) == l2_next {
                        slice.tick(l2_next, &*self.map);
                    }
                    l2_work = l2_work.min(slice.next_work());
                }
                l2.start = l2_next + 1;
                if dram_work > dram.start {
                    dram_work = dram_work.min(self.next_miss());
                }
            } else if dram_next < dram.end {
                if self.tick_dram(dram_next, dram_as_l2) {
                    l2_work = l2_work.min(dram_as_l2);
                }
                (dram.start, dram_work) = (dram_next + 1, self.next_dram_work());
            } else {
                break;
            }
        }
        let cache_fault = self.slices.iter_mut().find_map(|slice| slice.cache.take_fault());
        cache_fault.or_else(|| self.channel.take_fault()).or_else(|| self.fault.take()).map_or(Ok(()), Err)
    }

    /// `l2_now` is the first L2 cycle that is not earlier. Returns whether a slice got a fill.
    fn tick_dram(&mut self, now: Cycle, l2_now: Cycle) -> bool {
        let filled = self.return_one(now, l2_now);
        self.channel.tick(now);
        if self.credits > 0 {
            self.accept_one(now);
        }
        if !self.skips_banks
            && self.has_room_for(self.delay.peek(now).map(|request| &request.packet))
            && let Some(request) = self.delay.receive(now)
        {
            self.channel.enqueue(request);
        }
        filled
    }

    fn return_one(&mut self, now: Cycle, l2_now: Cycle) -> bool {
        let finished = if self.skips_banks { &mut self.delay } else { self.channel.finished() };
        let Some(request) = finished.peek(now) else { return false };
        let slice = &mut self.slices[usize::from(request.slice)];
        let is_awaited = request.packet.kind != AccessKind::Write || slice.skips_cache;
        if is_awaited {
            if !slice.from_dram.has_room() {
                return false;
            }
            slice.from_dram.send(l2_now, request.packet);
        }
        finished.take();
        self.credits += 1;
        is_awaited
    }

    fn accept_one(&mut self, now: Cycle) {
        // The number of slices is a power of two.
        let last = self.slices.len() - 1;
        let mut turns = (self.next_slice..self.next_slice + self.slices.len()).map(|turn| turn & last);
        let is_ready = |&slice: &usize| self.has_room_for(self.slices[slice].to_dram.peek(now));
        let Some(slice) = turns.find(is_ready) else { return };
        let Some(packet) = self.slices[slice].to_dram.receive(now) else { return };
        let BankRow { bank, row } = self.map.bank_and_row(packet.segment.address);
        if bank >= self.banks {
            let what = format!("it chose bank {bank} of {}", self.banks);
            self.fault = Some(Fault::broken_contract("address map", &self.map_name, what));
            return;
        }
        (self.next_slice, self.credits) = (slice + 1, self.credits - 1);
        self.delay.send(now + self.latency, DramRequest::new(packet, slice as u8, bank as u8, row));
    }

    #[doc(hidden)]
    pub fn add_working_set(&self, set: &mut WorkingSet) {
        set.add(self);
        set.add(&self.slices[..]);
        self.delay.add_working_set(set);
        self.channel.add_working_set(set);
        self.slices.iter().for_each(|slice| slice.add_working_set(set));
    }

    /// Puts sectors of a line into one of the slices, as a copy from the host does.
    #[inline]
    pub fn install(&mut self, slice: usize, line_address: u64, sectors: u8) {
        self.slices[slice].cache.install(line_address, sectors, self.map.within_slice(line_address));
        self.slices[slice].retry();
    }

    /// Makes the slices forget their dirty lines.
    pub fn flush(&mut self) {
        for slice in &mut self.slices {
            slice.cache.drop_dirty_lines();
            slice.retry();
        }
    }

    /// It has no work.
    pub fn checkpoint(&mut self, state: &mut State) {
        state.keep_if("next_slice", &mut self.next_slice, |&next| next <= self.slices.len());
        for (index, slice) in self.slices.iter_mut().enumerate() {
            state.within(format_args!("slice {index}"), |state| slice.checkpoint(state));
        }
        state.within("dram", |state| self.channel.checkpoint(state));
    }

    pub fn drain_counters(&mut self, tally: &mut Tally) {
        self.slices.iter_mut().for_each(|slice| slice.drain_counters(tally));
        self.channel.drain_counters(tally);
    }
}
