//! Fetch and decode, and keeping track of which slots could issue.

use warpsim_model::{Cycle, Fault, LaneMask, Member, Pc, WarpSet, WarpSlot};
use warpsim_warp_state::Dependencies;

use super::{Core, Sm};
use crate::config::UNIT_KINDS;

/// With a formation, a scheduler is given groups until it has this many that are not blocked. More would only leave
/// the pool before they are full.
const GROUPS_PER_SCHEDULER: usize = 2;

impl Core {
    /// Empties a slot's buffer, and fetches from `pc` next.
    #[inline]
    pub(super) fn redirect(&mut self, slot: WarpSlot, pc: Pc) {
        self.buffers[slot.index()].redirect(pc);
        let (slots, others) = (&mut self.slots, !WarpSet::only(slot));
        [&mut slots.fetching, &mut slots.refetching, &mut slots.fetched].into_iter().for_each(|set| *set &= others);
        self.slots.empty.insert(slot);
        self.slots.decoding.take_if(|decoding| *decoding == slot);
    }

    #[inline]
    pub(super) fn withdraw(&mut self, slot: WarpSlot) {
        let (slots, others) = (&mut self.slots, !WarpSet::only(slot));
        slots.ready_for[usize::from(self.kinds[slot.index()]) % UNIT_KINDS] &= others;
        [&mut slots.ready, &mut slots.shut_out, &mut slots.blocked].into_iter().for_each(|set| *set &= others);
    }

    /// A kind's slots in the issue register have changed.
    #[inline]
    pub(super) fn note_room(&mut self, kind: usize) {
        let (slots, kind) = (&mut self.slots, kind % UNIT_KINDS);
        slots.shut_out =
            (slots.shut_out - slots.ready_for[kind]) | slots.ready_for[kind] & self.collectors.shut_out(kind);
    }

    /// Works out whether a slot that is not ready has become so.
    #[inline]
    pub(super) fn review(&mut self, slot: WarpSlot) {
        let slots = &mut self.slots;
        slots.blocked.remove(slot);
        let Some(group) = self.threads.reconvergence.group(slot) else { return slots.parked.insert(slot) };
        slots.parked.remove(slot);
        let Some(head) = self.buffers[slot.index()].head() else { return };
        if head != group.pc {
            let is_split =
                group.members.iter().any(|member| member.lanes != self.threads.warps[member.warp.index()].live);
            slots.diverged |= if is_split { WarpSet::only(slot) } else { WarpSet::EMPTY };
            return slots.stale.insert(slot);
        }
        slots.diverged.remove(slot);
        let instruction = group
            .members
            .first()
            .and_then(|first| self.threads.warps[first.warp.index()].descriptors.get(head as usize));
        let Some(instruction) = instruction else {
            self.fault =
                Some(self.threads.broken_reconvergence("it offered a group that is empty, or outside the code"));
            return;
        };
        self.kinds[slot.index()] = self.classes[instruction.class as usize].0;
        if self.is_plain {
            return self.review_plain(slot);
        }
        let mut is_clear = true;
        for &member in group.members {
            is_clear &= !self.holds.held.contains(member.warp) && self.hazards.is_clear(member, instruction);
        }
        if let Some(tracking) = &self.tracking {
            is_clear &= !group.members.iter().any(|&member| tracking.is_in_flight(member, head));
        }
        let awaits_load =
            !is_clear && !group.members.iter().all(|&member| self.hazards.loads.is_clear(member, instruction));
        self.classify(slot, is_clear, awaits_load);
    }

    /// The slot's buffer starts with its warp's next instruction.
    #[inline(always)]
    fn review_plain(&mut self, slot: WarpSlot) {
        let member = Member { warp: slot, lanes: LaneMask::ALL };
        let instruction = &self.threads.warps[slot.index()].descriptors[self.buffers[slot.index()].next_pc() as usize];
        let is_clear = self.hazards.is_clear(member, instruction) && !self.holds.held.contains(slot);
        self.classify(slot, is_clear, !is_clear && !self.hazards.loads.is_clear(member, instruction));
    }

    #[inline(always)]
    fn classify(&mut self, slot: WarpSlot, is_ready: bool, awaits_load: bool) {
        let (slots, only) = (&mut self.slots, WarpSet::only(slot));
        slots.awaiting_load = (slots.awaiting_load - only) | if awaits_load { only } else { WarpSet::EMPTY };
        if !is_ready {
            return slots.blocked |= only;
        }
        let kind = usize::from(self.kinds[slot.index()]) % UNIT_KINDS;
        (slots.ready, slots.blocked) = (slots.ready | only, slots.blocked - only);
        slots.ready_for[kind] |= only;
        slots.shut_out |= only & self.collectors.shut_out(kind);
    }

    /// A blocked slot still offers what it did when it was last reviewed.
    #[inline(always)]
    pub(super) fn review_blocked(&mut self, slot: WarpSlot) {
        if self.is_plain { self.review_plain(slot) } else { self.review(slot) }
    }

    /// Something that these warps may have been waiting for has happened.
    pub(super) fn wake(&mut self, warps: WarpSet) {
        let slots = if self.forms_groups { self.slots.blocked } else { self.slots.blocked & warps };
        slots.iter().for_each(|slot| self.review_blocked(slot));
    }

    /// These warps are held now, or run other threads: what their slots offered may no longer hold.
    pub(super) fn reconsider(&mut self, warps: WarpSet) {
        for slot in if self.forms_groups { self.slots.filled } else { warps }.iter() {
            self.withdraw(slot);
            self.review(slot);
        }
    }

    /// Empties the buffers that hold the wrong path.
    #[inline]
    pub(super) fn flush_stale(&mut self) {
        for slot in std::mem::take(&mut self.slots.stale).iter() {
            let head = self.buffers[slot.index()].head();
            if let Some(group) = self.threads.reconvergence.group(slot).filter(|group| Some(group.pc) != head) {
                self.redirect(slot, group.pc);
            }
        }
    }
}

impl Sm {
    /// Each round decodes the last fetch, and then fetches for one warp.
    #[inline]
    pub(super) fn fetch(&mut self, now: Cycle) -> Result<(), Fault> {
        for _ in 0..self.core.config.fetch.throughput {
            let core = &mut self.core;
            if let Some(slot) = core.slots.decoding.take() {
                core.buffers[slot.index()].fill(if core.forms_groups { 1 } else { core.config.fetch.buffer });
                if let Some(pc) = core.buffers[slot.index()].head().filter(|_| !core.forms_groups) {
                    core.threads.expect(slot, pc);
                }
                core.review(slot);
            }
            if let Some(slot) = core.slots.fetched.lowest() {
                core.slots.fetched.remove(slot);
                core.slots.decoding = Some(slot);
            } else if let Some(slot) = core.slots.refetching.lowest() {
                core.slots.refetching.remove(slot);
                self.fetch_for(slot, now);
            } else if core.forms_groups {
                self.form_group(now)?;
            } else if core.slots.empty.is_empty() {
                break;
            } else {
                let slot =
                    self.fetch.pick(core.slots.empty, &core.ages).filter(|&slot| core.slots.empty.contains(slot));
                let broken = || {
                    Fault::broken_contract(
                        "fetch policy",
                        &core.config.fetch.policy.name,
                        "it must pick an empty buffer",
                    )
                };
                let slot = slot.ok_or_else(broken)?;
                core.slots.empty.remove(slot);
                self.fetch_for(slot, now);
            }
        }
        Ok(())
    }

    /// Has a slot decoded in the next round, or once the instruction cache has its instructions.
    #[inline]
    fn fetch_for(&mut self, slot: WarpSlot, now: Cycle) {
        if !self.ldst.has_instruction_cache() || self.look_up_instructions(slot, now) {
            self.core.slots.decoding = Some(slot);
        }
    }

    /// Returns whether they are there at once.
    fn look_up_instructions(&mut self, slot: WarpSlot, now: Cycle) -> bool {
        let core = &mut self.core;
        let group = core.threads.reconvergence.group(slot).filter(|_| core.forms_groups);
        let warp = group.and_then(|group| group.members.first()).map_or(slot, |member| member.warp);
        let (home, pc) = (&core.threads.warps[warp.index()], core.buffers[slot.index()].next_pc());
        let offset = home.descriptors.get(pc as usize).and_then(|instruction| instruction.offset);
        let offset = offset.map_or(u64::from(pc) * u64::from(core.config.fetch.instruction_bytes), u64::from);
        let (origin, address) = (home.origin, core.threads.code_address(warp) + offset);
        core.slots.fetching.insert(slot);
        self.ldst.fetch(address, slot, origin, now, core);
        let is_hit = core.slots.fetched.contains(slot);
        core.slots.fetched.remove(slot);
        is_hit
    }

    /// A free slot of the scheduler that is shortest of groups, if any is short.
    fn hungry_slot(&self) -> Option<WarpSlot> {
        let slots = &self.core.slots;
        let wanted = if self.shares_issue { usize::MAX } else { GROUPS_PER_SCHEDULER };
        let hunger = self.schedulers.iter().filter_map(|scheduler| {
            let unblocked = (scheduler.warps() & (slots.filled - slots.blocked)).len();
            Some((unblocked, (scheduler.warps() - slots.filled).lowest()?)).filter(|_| unblocked < wanted)
        });
        hunger.min().map(|(_, slot)| slot)
    }

    pub(super) fn has_formation_work(&mut self) -> bool {
        let is_hungry = self.hungry_slot().is_some();
        self.core
            .threads
            .reconvergence
            .formation()
            .is_some_and(|pool| pool.is_merging() || is_hungry && pool.has_group())
    }

    /// One fetch round of a formation. Where groups share issue slots, it takes up to a warp's worth of threads.
    fn form_group(&mut self, now: Cycle) -> Result<(), Fault> {
        self.core.threads.reconvergence.formation().into_iter().for_each(|pool| pool.merge());
        let mut threads = 0;
        while let Some(slot) = self.hungry_slot().filter(|_| threads < warpsim_model::WARP_SIZE) {
            let core = &mut self.core;
            if !core.threads.reconvergence.formation().is_some_and(|pool| pool.fill(slot)) {
                break;
            }
            let broken = || core.threads.broken_reconvergence("it filled a slot with nothing");
            let group = core.threads.reconvergence.group(slot).ok_or_else(broken)?;
            threads += group.members.iter().map(|member| member.lanes.len()).sum::<usize>();
            core.buffers[slot.index()].redirect(group.pc);
            core.slots.filled.insert(slot);
            self.sequence += 1;
            core.ages[slot.index()] = self.sequence;
            if !self.shares_issue {
                self.fetch_for(slot, now);
                break;
            }
            if !self.ldst.has_instruction_cache() || self.look_up_instructions(slot, now) {
                self.core.buffers[slot.index()].fill(1);
                self.core.review(slot);
            }
        }
        Ok(())
    }
}
