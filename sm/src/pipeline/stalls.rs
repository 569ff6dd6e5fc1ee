//! Gives every cycle of every scheduler one use.
//!
//! A cycle in which a scheduler does not issue is blamed on the state in which the cycle before left its warps. That
//! state lasts until something happens, so the cycles that the SM sleeps through are counted at once.

use warpsim_model::{Cycle, KernelId, Site, SlotUse, WarpSet, WarpSlot};

use super::{Core, Sm};
use crate::Unit;
use crate::config::MAX_WIDTH;

pub(super) struct Stalls {
    /// The first cycle that has not been counted.
    counted_to: Cycle,
    /// What each scheduler's latest cycle was counted as, in case it issues in it after all.
    latest: [(SlotUse, KernelId); MAX_WIDTH],
}

impl Default for Stalls {
    fn default() -> Self {
        Self { counted_to: 0, latest: [(SlotUse::NoWarp, KernelId::default()); MAX_WIDTH] }
    }
}

impl Core {
    /// The instruction that a slot waits to issue. Without a profile, only its kernel matters.
    #[inline(always)]
    fn site_of(&self, slot: WarpSlot, is_profiled: bool) -> Site {
        let is_decoded = !self.forms_groups && (self.slots.ready | self.slots.blocked).contains(slot);
        let asks = self.forms_groups || is_profiled && !is_decoded;
        let group = if asks { self.threads.reconvergence.group(slot) } else { None };
        let warp = group.and_then(|group| group.members.first()).map_or(slot, |member| member.warp);
        let home = &self.threads.warps[warp.index()];
        let pc = if is_decoded {
            self.buffers[slot.index()].next_pc()
        } else {
            group.map_or(home.waits_at, |group| group.pc)
        };
        let instruction = home.descriptors.get(pc as usize).filter(|_| is_profiled);
        Site { kernel: home.origin.kernel, instruction: instruction.map_or(0, |instruction| instruction.number(pc)) }
    }

    #[inline]
    fn slots_of(&mut self, kernel: KernelId, reason: SlotUse) -> &mut u64 {
        &mut self.activity.counters.of(kernel).slots[reason as usize]
    }

    #[inline]
    fn is_profiled(&self) -> bool {
        self.activity.recorder.as_ref().is_some_and(|recorder| recorder.wanted.profile)
    }
}

impl Sm {
    /// Why a scheduler would not issue now, and the slots that this applies to.
    #[inline(always)]
    fn blame(&self, scheduler: usize) -> (SlotUse, WarpSet) {
        let (Core { slots, holds, .. }, own) = (&self.core, self.own[scheduler % MAX_WIDTH]);
        if slots.ready.intersects(own) {
            let (candidates, for_memory) = (slots.candidates() & own, slots.ready_for[Unit::Memory as usize] & own);
            return match () {
                () if !candidates.is_empty() => (SlotUse::NotSelected, candidates),
                () if !for_memory.is_empty() => (SlotUse::MemoryThrottle, for_memory),
                () if self.core.collectors.are_held_by_memory(scheduler) => {
                    (SlotUse::MemoryThrottle, slots.ready & own)
                }
                () => (SlotUse::BusyPipe, slots.ready & own),
            };
        }
        let loading = (slots.awaiting_load & slots.blocked | holds.copying) & own;
        if loading.is_empty() { self.blame_waiting(own) } else { (SlotUse::LongScoreboard, loading) }
    }

    /// For a scheduler with no warp that is ready or that waits for a load.
    #[inline(never)]
    fn blame_waiting(&self, own: WarpSet) -> (SlotUse, WarpSet) {
        let Core { slots, holds, threads, .. } = &self.core;
        let (live, forms_groups) = (threads.live & own, self.core.forms_groups);
        let any = |reason, slots: WarpSet| slots.intersects(own).then_some((reason, slots & own));
        // With a formation, slots hold groups, while holds and barriers still belong to the warps.
        any(SlotUse::DeviceLaunch, holds.calling)
            .or_else(|| any(SlotUse::Fence, holds.held - holds.sleeping))
            .or_else(|| {
                any(SlotUse::Barrier, if forms_groups { threads.waiting_whole(live) } else { slots.parked & live })
            })
            .or_else(|| {
                any(SlotUse::ShortScoreboard, if forms_groups { slots.blocked } else { slots.blocked - holds.held })
            })
            .or_else(|| any(SlotUse::Divergence, if forms_groups { live - holds.held } else { slots.diverged & live }))
            .or_else(|| any(SlotUse::Fetch, if forms_groups { slots.filled } else { live - holds.held }))
            .or_else(|| any(SlotUse::Sleep, holds.sleeping))
            .or_else(|| any(SlotUse::Drain, self.residents.unretired))
            .unwrap_or((SlotUse::NoWarp, self.residents.unretired))
    }

    /// Counts the cycles before `end`. It is called before anything changes the state of a warp.
    pub(super) fn count_stalls(&mut self, end: Cycle) {
        let cycles = end.saturating_sub(self.stalls.counted_to);
        self.stalls.counted_to += cycles;
        if cycles == 0 || self.residents.is_empty() {
            return;
        }
        let is_profiled = self.core.is_profiled();
        let Some(kernel) = self.residents.only_kernel().filter(|_| !is_profiled) else {
            return self.count_stalls_by_site(cycles, is_profiled);
        };
        let count = self.schedulers.len().min(MAX_WIDTH);
        for scheduler in 0..count {
            self.stalls.latest[scheduler] = (self.blame(scheduler).0, kernel);
        }
        let counts = &mut self.core.activity.counters.of(kernel).slots;
        self.stalls.latest[..count].iter().for_each(|&(reason, _)| counts[reason as usize] += cycles);
    }

    #[inline(never)]
    fn count_stalls_by_site(&mut self, cycles: Cycle, is_profiled: bool) {
        for scheduler in 0..self.schedulers.len() {
            let (reason, slots) = self.blame(scheduler);
            let site = self.core.site_of(slots.lowest().unwrap_or_default(), is_profiled);
            self.stalls.latest[scheduler % MAX_WIDTH] = (reason, site.kernel);
            *self.core.slots_of(site.kernel, reason) += cycles;
            if is_profiled && let Some(recorder) = &mut self.core.activity.recorder {
                recorder.count_stall(scheduler, reason, site, cycles);
            }
        }
    }

    /// The cycle in which an empty SM gets a block is spent on fetching.
    pub(super) fn count_first_cycle(&mut self, now: Cycle) {
        self.stalls.counted_to = now;
        self.count_stalls(now + 1);
    }

    /// The scheduler issues in the latest cycle that was counted.
    #[inline]
    pub(super) fn count_issue_slot(&mut self, scheduler: usize, slot: WarpSlot) {
        let ((reason, blamed), is_profiled) = (self.stalls.latest[scheduler % MAX_WIDTH], self.core.is_profiled());
        let kernel = self.core.site_of(slot, false).kernel;
        *self.core.slots_of(blamed, reason) -= 1;
        *self.core.slots_of(kernel, SlotUse::Issued) += 1;
        if is_profiled && let Some(recorder) = &mut self.core.activity.recorder {
            recorder.count_issue_slot(scheduler);
        }
    }
}
