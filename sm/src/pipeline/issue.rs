//! The schedulers' choices, and what issuing an instruction sets in motion.

use warpsim_device_memory::DeviceMemory;
use warpsim_ldst::{Handle, Owner};
use warpsim_model::{
    AccessKind, CacheHint, Cycle, Effect, Fault, Group, IssueView, LaneMask, Member, NEVER, OpClass, Pc, Site,
    WARP_SIZE, WarpAccess, WarpSet, WarpSlot,
};
use warpsim_scheduler::SchedulerUnit;
use warpsim_warp_state::Dependencies;

use super::back::memory_ticket;
use super::{InFlight, Sm};
use crate::Unit;
use crate::activity::Issue;
use crate::collectors::BankReads;
use crate::config::MAX_WIDTH;
use crate::latches::Issued;
use crate::units::RIDER_DELAY;

/// What executing a group's members has added up to.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) ticket: usize,
    /// The lanes that passed the guard, of the last member.
    lanes: LaneMask,
    threads: usize,
    has_access: bool,
    pub(super) awaits_commit: bool,
    pub(super) is_held: bool,
}

impl Sm {
    /// A scheduler's ready slots whose unit has room in the issue register.
    #[inline]
    fn candidates(&self, scheduler: usize) -> WarpSet {
        self.core.slots.candidates() & self.own[scheduler % MAX_WIDTH]
    }

    #[inline]
    pub(super) fn issue(&mut self, now: Cycle, memory: &DeviceMemory) -> Result<(), Fault> {
        self.core.flush_stale();
        let is_woken = self.scheduler_wake <= now && !self.core.threads.live.is_empty();
        if self.core.slots.candidates().is_empty() && !is_woken {
            return Ok(());
        }
        // The scheduler that goes first rotates.
        let count = self.schedulers.len();
        let mut index = if count.is_power_of_two() { now as usize & (count - 1) } else { now as usize % count };
        for _ in 0..count {
            let ready = self.candidates(index);
            if !ready.is_empty() || is_woken && self.schedulers[index].wake() <= now {
                self.schedule(index, ready, now, memory)?;
                self.scheduler_wake = self.scheduler_wake.min(self.schedulers[index].wake());
            }
            index = if index + 1 == count { 0 } else { index + 1 };
        }
        if self.scheduler_wake != NEVER {
            self.scheduler_wake = self.schedulers.iter().map(SchedulerUnit::wake).fold(NEVER, Cycle::min);
        }
        Ok(())
    }

    #[inline]
    fn schedule(&mut self, index: usize, ready: WarpSet, now: Cycle, memory: &DeviceMemory) -> Result<(), Fault> {
        let (core, scheduler) = (&self.core, &mut self.schedulers[index]);
        let live = scheduler.warps() & if core.forms_groups { core.slots.filled } else { core.threads.live };
        let mut view = IssueView::new(now, ready, live, &core.ages);
        view.waiting = live & if core.forms_groups { core.slots.blocked } else { core.slots.parked | core.holds.held };
        view.awaiting_load = live & core.slots.awaiting_load;
        let Some(slot) = scheduler.pick(&view)? else { return Ok(()) };
        self.count_issue_slot(index, slot);
        let (kind, threads) = self.issue_slot(slot, Some(index), now, memory)?;
        if self.core.config.issue_width > 1 || self.shares_issue {
            self.issue_more(index, slot, (kind, threads), now, memory)?;
        }
        Ok(())
    }

    /// Issues what can follow a scheduler's first instruction in the same cycle.
    fn issue_more(
        &mut self,
        index: usize,
        slot: WarpSlot,
        first: (usize, usize),
        now: Cycle,
        memory: &DeviceMemory,
    ) -> Result<(), Fault> {
        let (kind, mut threads) = first;
        let shares_unit =
            self.core.config.dual_issue_needs_other_unit && self.core.slots.ready_for[kind].contains(slot);
        if self.core.config.issue_width > 1 && self.candidates(index).contains(slot) && !shares_unit {
            self.issue_slot(slot, Some(index), now, memory)?;
        }
        if !self.shares_issue {
            return Ok(());
        }
        // Lanes that the first group left idle run other groups' arithmetic, which needs no unit of its own.
        loop {
            let (slots, reconvergence) = (&self.core.slots, &self.core.threads.reconvergence);
            let riders = (slots.ready - slots.ready_for[Unit::Memory as usize]) & self.schedulers[index].warps();
            let size = |slot| {
                reconvergence.group(slot).map_or(0, |group| group.members.iter().map(|member| member.lanes.len()).sum())
            };
            let fitting = riders.iter().filter(|&slot| threads + size(slot) <= WARP_SIZE);
            let Some(rider) = fitting.min_by_key(|slot| self.core.ages[slot.index()]) else { return Ok(()) };
            threads += self.issue_slot(rider, None, now, memory)?.1;
        }
    }

    /// Issues a ready slot's group into a scheduler's issue register, or with `None` past it. Returns its kind of
    /// unit and its size.
    #[inline]
    fn issue_slot(
        &mut self,
        slot: WarpSlot,
        scheduler: Option<usize>,
        now: Cycle,
        memory: &DeviceMemory,
    ) -> Result<(usize, usize), Fault> {
        let core = &mut self.core;
        let Some(Group { pc, members: group @ &[first, ..] }) = core.threads.reconvergence.group(slot) else {
            return Err(core.threads.broken_reconvergence("it took back a group without cause"));
        };
        let mut outcome = Outcome { ticket: core.in_flight.vacant_key(), ..Outcome::default() };
        let (mut warps, mut tracker, mut size) = (WarpSet::only(first.warp), None, WARP_SIZE);
        if let Some(tracking) = &mut core.tracking {
            let mut members = std::mem::take(&mut core.members);
            members.clear();
            members.extend_from_slice(group);
            tracker = Some(tracking.register(core.threads.warps[first.warp.index()].origin.kernel, pc, &members)?);
            (warps, size) = (
                members.iter().map(|member| member.warp).collect(),
                members.iter().map(|member| member.lanes.len()).sum(),
            );
            if size > WARP_SIZE {
                return Err(core.threads.broken_reconvergence("it formed a group of more threads than a warp has"));
            }
            self.execute_members(&members, pc, now, memory, &mut outcome)?;
            self.core.members = members;
        } else {
            self.execute_member(first, pc, now, memory, &mut outcome)?;
        }

        let core = &mut self.core;
        let home = &core.threads.warps[first.warp.index()];
        let (instruction, origin) = (&home.descriptors[pc as usize], home.origin);
        let (class, (kind, mut cost)) = (instruction.class, core.classes[instruction.class as usize]);
        let mut reads = BankReads::default();
        instruction.bank_reads.iter().take(15).for_each(|&register| reads.add(self.banks.of(slot, register)));
        let bank_write = instruction.bank_write.map(|register| self.banks.of(slot, register));
        let site = Site { kernel: origin.kernel, instruction: instruction.number(pc) };
        let (mut handle, extra_passes) = (None, u32::from(instruction.extra_passes));
        if class == OpClass::Memory {
            handle = Some(self.prepare_access(
                first,
                Owner {
                    ticket: memory_ticket(outcome.ticket, bank_write),
                    warps,
                    origin,
                    instruction: site.instruction,
                },
                &outcome,
            )?);
        } else {
            let lanes = if warps.0.is_power_of_two() { outcome.lanes } else { LaneMask::first(outcome.threads) };
            cost = self.execution.cost(class, lanes, cost);
            if cost.interval == 0 || !(1..=self.units.max_latency).contains(&cost.latency) {
                return Err(Fault::broken_contract(
                    "execution model",
                    &core.config.execution.name,
                    format!("it gave {cost:?}"),
                ));
            }
            if extra_passes > 0 {
                cost = self.units.with_passes(cost, extra_passes);
            }
        }

        let core = &mut self.core;
        let (waits, locks_threads) = (1 + u8::from(outcome.awaits_commit), core.forms_groups);
        core.in_flight.insert(InFlight { pc, member: first, tracker, cost, handle, bank_write, waits, locks_threads });
        core.threads.count_issue(origin, 1, outcome.threads as u64);
        let instruction = &core.threads.warps[first.warp.index()].descriptors[pc as usize];
        let (threads, interval) = (outcome.threads, cost.interval);
        core.activity.count_issue(Issue { site, instruction, slot, threads, kind: kind.into(), interval }, now);
        self.sequence += 1;
        match scheduler {
            Some(scheduler) => {
                core.collectors.accept(kind.into(), scheduler, Issued::new(self.sequence, outcome.ticket), reads);
                core.note_room(kind.into());
            }
            None => self.units.occupy(0, outcome.ticket, cost.latency + RIDER_DELAY, now),
        }
        self.refresh_after_issue(slot, warps, outcome.is_held);
        Ok((kind.into(), size))
    }

    #[inline]
    fn refresh_after_issue(&mut self, slot: WarpSlot, warps: WarpSet, is_held: bool) {
        let core = &mut self.core;
        core.withdraw(slot);
        core.buffers[slot.index()].pop();
        let woken = std::mem::take(&mut core.threads.woken);
        if core.forms_groups {
            core.threads.reconvergence.formation().into_iter().for_each(|pool| pool.vacate(slot));
            core.slots.filled.remove(slot);
            // Other groups of the same warps may now wait for this one's registers.
            return core.reconsider(warps);
        }
        if !core.threads.live.contains(slot) {
            core.buffers[slot.index()].redirect(0);
        } else if core.buffers[slot.index()].head().is_none() {
            core.slots.empty.insert(slot);
            if is_held || !core.threads.warps[slot.index()].waiting.is_empty() {
                core.review(slot);
            }
        } else {
            core.review(slot);
        }
        if !woken.is_empty() {
            core.reconsider(woken);
        }
    }

    #[inline(always)]
    fn execute_member(
        &mut self,
        member: Member,
        pc: Pc,
        now: Cycle,
        memory: &DeviceMemory,
        outcome: &mut Outcome,
    ) -> Result<(), Fault> {
        let core = &mut self.core;
        // Copying all of a result that has just been written field by field would stall the host.
        let result = core.threads.execute(member, pc, now, memory);
        let executed = match &result {
            Ok(executed) => executed,
            Err(_) => return result.map(drop),
        };
        core.threads.move_on(member, pc, executed);
        let home = &core.threads.warps[member.warp.index()];
        let instruction = &home.descriptors[pc as usize];
        core.hazards.reserve(member, instruction);
        core.in_flight_of[member.warp.index()] += 1;
        core.busy.insert(member.warp);
        outcome.lanes = executed.lanes;
        outcome.threads += if executed.lanes == LaneMask::ALL { WARP_SIZE } else { executed.lanes.len() };
        outcome.has_access = matches!(executed.effect, Effect::Memory { .. });
        if outcome.has_access {
            let access = &mut core.threads.details.access;
            home.local.apply(access);
            if access.lanes() != access.shared {
                core.hazards.loads.reserve(member, instruction);
            }
        }
        if !matches!(executed.effect, Effect::None) {
            self.hold_for(member, pc, executed, now, outcome);
        }
        Ok(())
    }

    /// Executes each member, and packs their accesses into one.
    fn execute_members(
        &mut self,
        members: &[Member],
        pc: Pc,
        now: Cycle,
        memory: &DeviceMemory,
        outcome: &mut Outcome,
    ) -> Result<(), Fault> {
        if let [member] = *members {
            return self.execute_member(member, pc, now, memory, outcome);
        }
        let mut used = 0;
        for &member in members {
            self.execute_member(member, pc, now, memory, outcome)?;
            if outcome.has_access {
                let shared_base = self.core.threads.shared_base(member.warp);
                append_access(&mut self.merged_access, &mut used, &self.core.threads.details.access, shared_base);
            }
        }
        outcome.has_access = used > 0;
        self.core.threads.details.access.clone_from(&self.merged_access);
        Ok(())
    }

    fn prepare_access(&mut self, first: Member, owner: Owner, outcome: &Outcome) -> Result<Handle, Fault> {
        let threads = &mut self.core.threads;
        if !outcome.has_access {
            // A fence, or an instruction with no lanes, still goes through the unit.
            threads.details.access.reset(AccessKind::Read, CacheHint::Default, 4, 4);
        }
        self.ldst.prepare(&threads.details.access, threads.warps[first.warp.index()].local.word_stride, owner)
    }
}

/// Puts an access's lanes into the next unused ones of `merged`.
fn append_access(merged: &mut WarpAccess, used: &mut usize, access: &WarpAccess, shared_base: u64) {
    if *used == 0 {
        merged.reset(access.kind, access.hint, access.bytes, access.element_bytes);
    }
    let spaces = [
        (access.global, &mut merged.global, 0),
        (access.shared, &mut merged.shared, shared_base),
        (access.local, &mut merged.local, 0),
        (access.constant, &mut merged.constant, 0),
    ];
    for (lanes, merged_lanes, base) in spaces {
        for lane in lanes.iter() {
            merged.addresses[*used] = base + access.addresses[lane];
            merged_lanes.insert(*used);
            *used += 1;
        }
    }
}
