//! Policies that prefer old warps.

use serde::{Deserialize, Serialize};
use warpsim_model::{Cycle, IssueView, NEVER, Policy, State, WarpSlot};

use crate::WarpScheduler;

#[derive(Serialize, Deserialize)]
pub(crate) struct Options {
    /// How many warps may issue, besides the one that issued last.
    warps: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { warps: 2 }
    }
}

pub(crate) struct ByAge {
    is_greedy: bool,
    limit: Option<usize>,
    last: Option<WarpSlot>,
}

impl ByAge {
    pub(crate) fn oldest() -> Self {
        Self { is_greedy: false, limit: None, last: None }
    }

    pub(crate) fn greedy() -> Self {
        Self { is_greedy: true, ..Self::oldest() }
    }

    pub(crate) fn limited(options: Options) -> Result<Self, String> {
        match options.warps {
            0 => Err("`warps` must be at least 1".to_owned()),
            warps => Ok(Self { limit: Some(warps), ..Self::greedy() }),
        }
    }
}

impl Policy for ByAge {
    fn checkpoint(&mut self, state: &mut State) {
        state.keep("last", &mut self.last);
    }
}

impl WarpScheduler for ByAge {
    fn pick(&mut self, view: &IssueView<'_>) -> Option<WarpSlot> {
        if let Some(last) = self.last.filter(|&last| self.is_greedy && view.ready.contains(last)) {
            return Some(last);
        }
        let oldest = view.oldest(view.ready)?;
        if let Some(limit) = self.limit {
            let is_older = |other: &WarpSlot| view.ages[other.index()] < view.ages[oldest.index()];
            if (view.live - view.waiting).iter().filter(is_older).count() >= limit {
                return None;
            }
        }
        self.last = Some(oldest);
        self.last
    }

    fn next_wake(&self, _: Cycle) -> Cycle {
        NEVER
    }
}
