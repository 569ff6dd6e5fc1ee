//! warpsim with one more scheduler, `laggard`, which keeps a scheduler's warps in step by issuing from the one that
//! has had the fewest turns.

use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use warpsim::Registry;
use warpsim::policy::{Cycle, IssueView, MAX_WARPS, NEVER, Policy, Tally, WarpScheduler, WarpSlot};

#[derive(Default, Serialize, Deserialize)]
struct Options {
    /// How many turns the last warp may be ahead of the laggard, and still go again.
    slack: u64,
}

struct Laggard {
    options: Options,
    turns: [u64; MAX_WARPS],
    last: WarpSlot,
    switches: u64,
}

impl WarpScheduler for Laggard {
    fn pick(&mut self, view: &IssueView<'_>) -> Option<WarpSlot> {
        let laggard = view.ready.iter().min_by_key(|warp| self.turns[warp.index()])?;
        let is_near = self.turns[self.last.index()] <= self.turns[laggard.index()] + self.options.slack;
        if !(is_near && view.ready.contains(self.last)) {
            self.last = laggard;
            self.switches += 1;
        }
        self.turns[self.last.index()] += 1;
        Some(self.last)
    }

    fn next_wake(&self, _: Cycle) -> Cycle {
        NEVER
    }
}

impl Policy for Laggard {
    fn drain_counters(&mut self, tally: &mut Tally) {
        tally.add("switches", std::mem::take(&mut self.switches));
    }
}

fn main() -> ExitCode {
    let mut registry = Registry::default();
    registry.schedulers().register("laggard", "the warp that has had the fewest turns", |options, _| {
        Ok(Box::new(Laggard { options, turns: [0; MAX_WARPS], last: WarpSlot(0), switches: 0 }))
    });
    warpsim::main(registry)
}

#[test]
fn conforms() -> Result<(), String> {
    let new = || Laggard { options: Options::default(), turns: [0; MAX_WARPS], last: WarpSlot(0), switches: 0 };
    warpsim::conformance::check_scheduler(|_| Box::new(new()))
}
