//! From the ready register to write-back.

use warpsim_model::{Cycle, Member, NEVER, Pc, WarpSet, WarpSlot};
use warpsim_warp_state::Dependencies;
use warpsim_warp_tracker::TrackerId;

use super::{Core, InFlight, Sm};
use crate::Unit;
use crate::config::MAX_WIDTH;
use crate::latches::slots_of;

const MEMORY_SLOTS: u64 = 0xff << (Unit::Memory as usize * MAX_WIDTH);

impl Sm {
    #[inline]
    pub(super) fn write_back(&mut self, now: Cycle) {
        let mut due = self.units.take_due(now);
        while let Some(ticket) = due {
            due = self.units.due_after(ticket);
            if let Some(bank) = self.core.in_flight[ticket].bank_write {
                self.core.collectors.write(bank);
            }
            self.core.complete_ticket(ticket);
        }
    }

    /// Whether the load/store unit's tick has given the rest of the SM anything to do.
    #[inline]
    pub(super) fn has_news_of_memory(&self) -> bool {
        let core = &self.core;
        !core.completed.is_empty()
            || core.has_fetch_news
            || core.collectors.ready.occupied & MEMORY_SLOTS != 0 && self.ldst.can_start()
    }

    #[inline]
    pub(super) fn complete_accesses(&mut self) {
        for index in 0..self.core.completed.len() {
            self.core.complete_ticket(self.core.completed[index] as usize);
        }
        self.core.completed.clear();
        self.core.has_fetch_news = false;
    }

    /// Moves instructions from the ready register into the units that can take them.
    #[inline]
    pub(super) fn start_ready(&mut self, now: Cycle) {
        let core = &mut self.core;
        let before = core.collectors.ready.occupied;
        let mut waiting = before & !MEMORY_SLOTS;
        self.units_retry = NEVER;
        while waiting != 0 {
            let ready = &core.collectors.ready;
            let lowest = waiting.trailing_zeros() as usize;
            // Where schedulers do not compete for a unit, age does not matter.
            let slot =
                if self.has_private_units { lowest } else { ready.oldest(waiting & slots_of(lowest / MAX_WIDTH)) };
            waiting &= !(1 << slot);
            let ticket = ready.at(slot).ticket();
            match self.units.start(slot, ticket, core.in_flight[ticket].cost, now) {
                Ok(()) => drop(core.collectors.take_ready(slot)),
                Err(retry) => self.units_retry = self.units_retry.min(retry),
            }
        }
        if before & MEMORY_SLOTS != 0 && self.ldst.can_start() {
            let ticket = core.collectors.take_ready(core.collectors.ready.oldest(before & MEMORY_SLOTS)).ticket();
            if let Some(handle) = core.in_flight[ticket].handle {
                self.ldst.start(handle, now);
            }
            if core.forms_groups {
                core.unlock_early(ticket);
            }
        }
    }

    #[inline]
    pub(super) fn collect_operands(&mut self, now: Cycle) {
        let (before, issued) = (self.core.collectors.ready.occupied, self.core.collectors.issue.occupied);
        self.core.collectors.run();
        if !self.core.slots.shut_out.is_empty() {
            let mut freed = issued & !self.core.collectors.issue.occupied;
            while freed != 0 {
                let kind = freed.trailing_zeros() as usize / MAX_WIDTH;
                self.core.note_room(kind);
                freed &= !slots_of(kind);
            }
        }
        let arrived = self.core.collectors.ready.occupied & !before;
        if arrived & !MEMORY_SLOTS != 0 || arrived != 0 && self.ldst.can_start() {
            self.units_retry = now + 1;
        }
    }
}

impl Core {
    /// Lets a memory instruction's threads be regrouped while it is still in flight, if they may go on past it.
    fn unlock_early(&mut self, ticket: usize) {
        let instruction = &mut self.in_flight[ticket];
        if let (Some(tracking), Some(tracker), Some(pool)) =
            (&self.tracking, instruction.tracker, self.threads.reconvergence.formation())
            && tracking.stall_on_use
        {
            pool.unlock(tracking.members(tracker));
            instruction.locks_threads = false;
        }
    }

    /// One of the things that an instruction waits for has happened.
    pub(super) fn complete_ticket(&mut self, ticket: usize) {
        let instruction = &mut self.in_flight[ticket];
        if instruction.waits > 1 {
            return instruction.waits -= 1;
        }
        if let Some(tracker) = instruction.tracker {
            return self.complete_group(tracker, ticket);
        }
        let (member @ Member { warp, .. }, pc, is_access) =
            (instruction.member, instruction.pc, instruction.handle.is_some());
        self.close(ticket);
        self.release(member, pc, is_access);
        if self.slots.blocked.contains(warp) {
            self.review_blocked(warp);
        }
    }

    #[inline(always)]
    fn close(&mut self, ticket: usize) -> InFlight {
        let instruction = self.in_flight.remove(ticket);
        if !self.copies.is_empty() {
            self.end_copy(ticket);
        }
        instruction
    }

    #[inline(never)]
    fn complete_group(&mut self, tracker: TrackerId, ticket: usize) {
        let instruction = self.close(ticket);
        let Some(tracking) = &mut self.tracking else { return };
        let mut members = std::mem::take(&mut self.members);
        members.clear();
        members.extend_from_slice(tracking.members(tracker));
        if let Err(fault) = tracking.release(tracker, instruction.pc, &members) {
            self.fault = Some(fault);
        }
        members.iter().for_each(|&member| self.release(member, instruction.pc, instruction.handle.is_some()));
        if let Some(pool) = self.threads.reconvergence.formation().filter(|_| instruction.locks_threads) {
            pool.unlock(&members);
        }
        self.wake(members.iter().map(|member| member.warp).collect());
        self.members = members;
    }

    #[inline(always)]
    fn release(&mut self, member: Member, pc: Pc, is_access: bool) {
        let (index, instruction) =
            (member.warp.index(), &self.threads.warps[member.warp.index()].descriptors[pc as usize]);
        self.hazards.release(member, instruction);
        if is_access {
            self.hazards.loads.release(member, instruction);
        }
        self.in_flight_of[index] -= 1;
        self.busy -= if self.in_flight_of[index] == 0 { WarpSet::only(member.warp) } else { WarpSet::EMPTY };
    }
}

/// The load/store unit's tickets carry the bank of their result above this bit, counted from 1.
const BANK_BIT: u32 = 24;

pub(super) fn memory_ticket(ticket: usize, bank_write: Option<u8>) -> u32 {
    ticket as u32 | bank_write.map_or(0, |bank| u32::from(bank) + 1) << BANK_BIT
}

impl warpsim_ldst::Core for Core {
    #[inline]
    fn claim_bank(&mut self, ticket: u32) -> bool {
        (ticket >> BANK_BIT).checked_sub(1).is_none_or(|bank| self.collectors.write(bank as u8))
    }

    #[inline]
    fn complete(&mut self, ticket: u32) {
        self.completed.push(ticket % (1 << BANK_BIT));
    }

    fn fetched(&mut self, slot: WarpSlot) {
        // It may have been redirected since.
        if self.slots.fetching.contains(slot) {
            self.slots.fetching.remove(slot);
            self.slots.fetched.insert(slot);
            self.has_fetch_news = true;
        }
    }

    fn fetch_again(&mut self, slot: WarpSlot) {
        self.slots.refetching |= self.slots.fetching & WarpSet::only(slot);
        self.has_fetch_news = true;
    }
}
