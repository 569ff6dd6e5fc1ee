//! Plug-ins that keep their contracts.

use serde::{Deserialize, Serialize};
use warpsim::Registry;
use warpsim::policy::{
    BlockDispatcher, BlockId, Cycle, IssueView, LaunchLatency, NoOptions, Policy, RuntimeCall, SmLoad, State, Tally,
    WarpScheduler, WarpSlot,
};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .schedulers()
        .register("youngest", "the youngest ready warp", |_: NoOptions, _| Ok(Box::new(Youngest { picks: 0 })));
    registry
        .block_dispatchers()
        .register("highest", "the highest SM with room", |_: NoOptions, ()| Ok(Box::new(Highest)));
    registry.launch_latencies().register("flat", "the same for every call", |flat: Flat, ()| Ok(Box::new(flat)));
}

/// It does not say when to wake it, and so is asked in every cycle.
struct Youngest {
    picks: u64,
}

impl Policy for Youngest {
    fn checkpoint(&mut self, _: &mut State) {}

    fn drain_counters(&mut self, tally: &mut Tally) {
        tally.add("picks", std::mem::take(&mut self.picks));
    }
}

impl WarpScheduler for Youngest {
    fn pick(&mut self, view: &IssueView<'_>) -> Option<WarpSlot> {
        view.ready.iter().max_by_key(|warp| view.ages[warp.index()]).inspect(|_| self.picks += 1)
    }
}

struct Highest;

impl Policy for Highest {}

impl BlockDispatcher for Highest {
    fn place(&mut self, _: BlockId, candidates: &[SmLoad]) -> usize {
        candidates.len() - 1
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Flat {
    cycles: Cycle,
}

impl Policy for Flat {}

impl LaunchLatency for Flat {
    fn cycles(&mut self, _: RuntimeCall, _: usize) -> Cycle {
        self.cycles
    }
}
