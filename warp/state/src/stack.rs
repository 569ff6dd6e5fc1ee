//! The post-dominator stack: a warp runs one side of a branch at a time, the taken side first.

use warpsim_model::{Group, KernelId, LaneMask, Member, NO_JOIN, Pc, Policy, State, WarpSlot, WorkingSet};

use crate::{Flow, Reconvergence, WarpShape, by_target};

#[derive(Clone, Copy, Default)]
struct Entry {
    pc: Pc,
    /// The entry ends when it gets here.
    join: Pc,
    member: Member,
    /// Whether it is a function's first entry.
    is_call: bool,
}

#[derive(Clone, Default)]
struct Warp {
    /// It has no lanes once the warp has ended.
    top: Entry,
    is_waiting: bool,
    below: Vec<Entry>,
}

impl Warp {
    fn push(&mut self, pc: Pc, lanes: LaneMask, join: Pc, is_call: bool) {
        if !lanes.is_empty() && pc != join {
            let member = Member { lanes, ..self.top.member };
            self.below.push(std::mem::replace(&mut self.top, Entry { pc, join, member, is_call }));
        }
    }

    /// The last side runs first.
    fn diverge(&mut self, sides: impl IntoIterator<Item = (Pc, LaneMask)>, join: Pc) {
        // Sides with no join of their own may still reach the enclosing one.
        let join = if join == NO_JOIN { self.top.join } else { join };
        // An entry that would end as soon as the sides have met is of no more use, which keeps loops from piling up.
        if self.top.join == join && !self.top.is_call {
            self.top.member.lanes = LaneMask::EMPTY;
        }
        self.top.pc = join;
        for (pc, lanes) in sides {
            self.push(pc, lanes, join, false);
            self.below.pop_if(|entry| entry.member.lanes.is_empty());
        }
    }

    /// Takes lanes out of the entries of the current function, or of all.
    fn remove(&mut self, lanes: LaneMask, only_in_function: bool) {
        for entry in std::iter::once(&mut self.top).chain(self.below.iter_mut().rev()) {
            entry.member.lanes -= lanes;
            if entry.is_call && only_in_function {
                break;
            }
        }
    }

    /// Its top entry has moved on to the next instruction.
    #[inline(never)]
    fn steer(&mut self, member: Member, pc: Pc, flow: Flow<'_>) {
        match flow {
            Flow::Next | Flow::Poll => {}
            Flow::Branch { taken, target, .. } if taken == member.lanes => self.top.pc = target,
            Flow::Branch { taken, target, join } => {
                self.diverge([(pc + 1, member.lanes - taken), (target, taken)], join)
            }
            Flow::Jump { lanes, targets, join } => {
                self.diverge(std::iter::once((pc + 1, member.lanes - lanes)).chain(by_target(lanes, targets)), join);
            }
            Flow::Call { lanes, targets } => {
                by_target(lanes, targets).for_each(|(pc, lanes)| self.push(pc, lanes, NO_JOIN, true))
            }
            Flow::Return { lanes, .. } => self.remove(lanes, true),
            Flow::Exit(lanes) => self.remove(lanes, false),
            Flow::Wait(lanes) => self.is_waiting = !lanes.is_empty(),
        }
    }

    #[inline]
    fn pop_finished(&mut self) {
        while self.top.pc == self.top.join || self.top.member.lanes.is_empty() {
            let Some(entry) = self.below.pop() else { return };
            self.top = entry;
        }
    }
}

pub(crate) struct Stack {
    warps: Vec<Warp>,
}

impl Stack {
    pub(crate) fn new(shape: &WarpShape) -> Self {
        Self { warps: vec![Warp::default(); shape.warps] }
    }
}

impl Policy for Stack {
    fn checkpoint(&mut self, _: &mut State) {}

    fn add_working_set(&self, set: &mut WorkingSet) {
        set.add(&self.warps[..]);
        set.add(self);
    }
}

impl Reconvergence for Stack {
    fn has_independent_threads(&self) -> bool {
        false
    }

    fn start(&mut self, member: Member, _: KernelId) {
        self.warps[member.warp.index()].top = Entry { pc: 0, join: NO_JOIN, member, is_call: false };
    }

    fn group(&self, slot: WarpSlot) -> Option<Group<'_>> {
        let Warp { top, is_waiting, .. } = &self.warps[slot.index()];
        (!is_waiting && !top.member.lanes.is_empty())
            .then(|| Group { pc: top.pc, members: std::slice::from_ref(&top.member) })
    }

    fn advance(&mut self, member: Member, pc: Pc, flow: Flow<'_>) {
        let warp = &mut self.warps[member.warp.index()];
        warp.top.pc = pc + 1;
        if !matches!(flow, Flow::Next) {
            warp.steer(member, pc, flow);
        }
        warp.pop_finished();
    }

    fn resume(&mut self, member: Member) {
        self.warps[member.warp.index()].is_waiting = false;
    }
}
