//! Which warp's instruction buffer is filled next.

use warpsim_model::{MAX_WARPS, NoOptions, Policies, Policy, State, WarpSet, WarpSlot};

pub trait FetchPolicy: Policy {
    /// Returns one of `empty`, the warps that have nothing in their buffers. Lower `ages` are older.
    fn pick(&mut self, empty: WarpSet, ages: &[u64; MAX_WARPS]) -> Option<WarpSlot>;
}

struct RoundRobin(WarpSlot);

impl Policy for RoundRobin {
    fn checkpoint(&mut self, state: &mut State) {
        state.keep("last", &mut self.0);
    }
}

impl FetchPolicy for RoundRobin {
    fn pick(&mut self, empty: WarpSet, _: &[u64; MAX_WARPS]) -> Option<WarpSlot> {
        self.0 = empty.next_after(self.0)?;
        Some(self.0)
    }
}

struct Oldest;

impl Policy for Oldest {}

impl FetchPolicy for Oldest {
    fn pick(&mut self, empty: WarpSet, ages: &[u64; MAX_WARPS]) -> Option<WarpSlot> {
        empty.iter().min_by_key(|warp| ages[warp.index()])
    }
}

pub(crate) fn built_in() -> Policies<dyn FetchPolicy, ()> {
    let mut policies = Policies::<dyn FetchPolicy, ()>::default();
    policies.register("round_robin", "the next warp after the last", |_: NoOptions, ()| {
        Ok(Box::new(RoundRobin(WarpSlot(MAX_WARPS as u8 - 1))))
    });
    policies.register("oldest", "the oldest warp", |_: NoOptions, ()| Ok(Box::new(Oldest)));
    policies
}
