//! Warps that may not issue: at a fence, behind an atomic, asleep, or in a call of the device's library.

use warpsim_device_memory::DeviceMemory;
use warpsim_model::{
    AccessKind, CommitWait, Cycle, Effect, Executed, Fault, Member, NEVER, Pc, Service, WarpSet, WarpSlot,
};

use super::issue::Outcome;
use super::{Core, Sm};
use crate::ServiceRequest;

/// A warp that sleeps, perhaps until its request is due.
struct Timer {
    at: Cycle,
    warp: WarpSlot,
    request: Option<ServiceRequest>,
    /// A launch or a copy must see what its thread stored before, so it is not due until that has committed.
    awaits_commit: bool,
}

pub(super) struct Holds {
    /// All warps that are held, for any of the reasons below.
    pub(super) held: WarpSet,
    /// Until all their instructions have completed, and until all their stores are acknowledged.
    draining: WarpSet,
    storing: WarpSet,
    /// Of those, the ones whose fence then empties L1.
    flushing: WarpSet,
    committing: WarpSet,
    /// Until enough of their asynchronous copies have finished.
    pub(super) copying: WarpSet,
    /// In a call of the device's library, and asleep.
    pub(super) calling: WarpSet,
    pub(super) sleeping: WarpSet,
    timers: Vec<Timer>,
    next_timer: Cycle,
    /// One entry for each request that has been handed to the owner.
    being_served: Vec<WarpSlot>,
    /// Warps that may not retire, and instructions that may not complete, before the next commit.
    pub(super) uncommitted: WarpSet,
    pub(super) uncommitted_tickets: Vec<usize>,
}

impl Default for Holds {
    fn default() -> Self {
        let [held, draining, storing, flushing, committing, copying, calling, sleeping, uncommitted] =
            Default::default();
        let (timers, being_served, uncommitted_tickets) = Default::default();
        Self {
            held,
            draining,
            storing,
            flushing,
            committing,
            copying,
            calling,
            sleeping,
            timers,
            next_timer: NEVER,
            being_served,
            uncommitted,
            uncommitted_tickets,
        }
    }
}

impl Holds {
    #[inline]
    pub(super) fn next_timer(&self) -> Cycle {
        self.next_timer
    }

    #[inline]
    pub(super) fn need_attention(&self, now: Cycle) -> bool {
        self.next_timer <= now || !(self.draining | self.storing).is_empty()
    }

    /// Returns the warps that are no longer held.
    fn update(&mut self) -> WarpSet {
        let timed = |has_request| {
            self.timers.iter().filter(move |timer| timer.request.is_some() == has_request).map(|timer| timer.warp)
        };
        (self.calling, self.sleeping) =
            (timed(true).chain(self.being_served.iter().copied()).collect(), timed(false).collect());
        self.next_timer =
            self.timers.iter().filter(|timer| !timer.awaits_commit).map(|timer| timer.at).min().unwrap_or(NEVER);
        let held = self.draining | self.storing | self.committing | self.copying | self.calling | self.sleeping;
        std::mem::replace(&mut self.held, held) - held
    }
}

impl Sm {
    /// Holds a warp for as long as the instruction that it has just executed demands.
    #[inline]
    pub(super) fn hold_for(&mut self, member: Member, pc: Pc, executed: &Executed, now: Cycle, outcome: &mut Outcome) {
        let (core, only) = (&mut self.core, WarpSet::only(member.warp));
        let (holds, has_log) = (&mut core.holds, !core.threads.log.is_empty());
        let when = |condition: bool| if condition { only } else { WarpSet::EMPTY };
        match executed.effect {
            Effect::Memory { commit, .. } => {
                let is_blocking_atomic =
                    core.config.atomics_block_warp && core.threads.details.access.kind == AccessKind::Atomic;
                let drains = is_blocking_atomic || !core.config.trackers.stall_on_use && !core.forms_groups;
                holds.uncommitted |= when(has_log && commit != CommitWait::Nothing);
                if core.threads.details.access.is_async_copy {
                    core.copies.begin(member.warp, outcome.ticket);
                }
                if has_log && commit == CommitWait::Completion && !std::mem::replace(&mut outcome.awaits_commit, true) {
                    holds.uncommitted_tickets.push(outcome.ticket);
                }
                if !drains && commit != CommitWait::Issue {
                    return;
                }
                holds.draining |= when(drains);
                holds.committing |= when(has_log && commit == CommitWait::Issue);
            }
            Effect::Fence { device_wide } => {
                holds.draining |= only;
                holds.storing |= when(device_wide && core.config.fence_awaits_stores);
                holds.committing |= when(device_wide && has_log);
                holds.flushing |= when(device_wide || core.config.block_fence_flushes_l1);
            }
            Effect::Sleep { cycles } => {
                holds.timers.push(Timer {
                    at: now + 1 + Cycle::from(cycles),
                    warp: member.warp,
                    request: None,
                    awaits_commit: false,
                });
            }
            Effect::Service => {
                let request = core.threads.take_request(Member { lanes: executed.lanes, ..member }, pc);
                let service = request.calls.first().map(|call| &call.service);
                let at =
                    now + 1 + service.map_or(0, |service| self.service_latency.cycles(service, member.lanes.len()));
                let awaits_commit = has_log
                    && matches!(service, Some(Service::Launch { .. } | Service::Copy { .. } | Service::Fill { .. }));
                holds.timers.push(Timer { at, warp: member.warp, request: Some(request), awaits_commit });
            }
            Effect::Copies(copies) => {
                if let Some(token) = core.copies.apply(member.warp, copies) {
                    core.threads.notify(member.warp, token);
                }
                holds.copying = core.copies.waiting();
            }
            Effect::Exit { .. } => {
                return core
                    .tracking
                    .iter_mut()
                    .for_each(|tracking| tracking.on_exit(Member { lanes: executed.lanes, ..member }));
            }
            _ => return,
        }
        holds.update();
        outcome.is_held = true;
    }

    pub(super) fn end_holds(&mut self, now: Cycle) {
        let (holds, busy, storing) = (&mut self.core.holds, self.core.busy, self.ldst.storing());
        let ended = (holds.draining - busy) | (holds.storing - storing);
        if ended.is_empty() && holds.next_timer > now {
            return;
        }
        (holds.draining, holds.storing) = (holds.draining & busy, holds.storing & storing);
        let flushed = holds.flushing - holds.draining - holds.storing;
        if !flushed.is_empty() {
            holds.flushing -= flushed;
            self.ldst.invalidate_l1(now + 1);
        }
        for timer in holds.timers.extract_if(.., |timer| timer.at <= now && !timer.awaits_commit) {
            if let Some(request) = timer.request {
                holds.being_served.push(timer.warp);
                self.requests.push(request);
            }
        }
        self.release_holds();
    }

    fn release_holds(&mut self) {
        let released = self.core.holds.update();
        self.core.wake(released);
        self.quiet_until = 0;
    }

    /// Hands back a request that was made in cycle `now`, with its answers.
    pub fn answer(&mut self, request: ServiceRequest, now: Cycle, memory: &DeviceMemory) -> Result<(), Fault> {
        let (holds, warp) = (&mut self.core.holds, request.member.warp);
        if let Some(index) = holds.being_served.iter().position(|&other| other == warp) {
            holds.being_served.swap_remove(index);
        }
        self.core.threads.answer(request, now, memory)?;
        if !self.core.threads.log.is_empty() {
            self.core.holds.uncommitted.insert(warp);
        }
        self.release_holds();
        Ok(())
    }

    /// The SM's log has been committed, before cycle `now`.
    pub fn after_commit(&mut self, now: Cycle) {
        self.count_stalls(now);
        let core = &mut self.core;
        core.threads.deliver();
        (core.holds.committing, core.holds.uncommitted) = (WarpSet::EMPTY, WarpSet::EMPTY);
        core.holds.timers.iter_mut().for_each(|timer| timer.awaits_commit = false);
        while let Some(ticket) = core.holds.uncommitted_tickets.pop() {
            core.complete_ticket(ticket);
        }
        self.release_holds();
    }
}

impl Core {
    /// The instruction has completed, and may have been an asynchronous copy.
    pub(super) fn end_copy(&mut self, ticket: usize) {
        self.copies.end(ticket, |warp, token| self.threads.notify(warp, token));
        if self.holds.copying != self.copies.waiting() {
            self.holds.copying = self.copies.waiting();
            let released = self.holds.update();
            self.wake(released);
        }
    }
}
