//! The link between host and device. It carries one copy at a time in each direction.

use std::collections::BTreeSet;

use warpsim_model::{Cycle, NEVER, State, StreamId};

use crate::GpuConfig;

pub(crate) struct HostLink {
    /// 0 if copies take no time.
    cycles_per_byte: f64,
    /// For downloads, and for uploads.
    free_at: [Cycle; 2],
    /// When each stream's copy ends.
    busy: BTreeSet<(Cycle, StreamId)>,
}

impl HostLink {
    pub(crate) fn new(config: &GpuConfig, is_timed: bool) -> Self {
        let rate = config.dispatch.host_link_gb_per_s;
        let cycles_per_byte = if is_timed && rate > 0.0 { config.clocks.core_mhz / 1000.0 / rate } else { 0.0 };
        Self { cycles_per_byte, free_at: [0; 2], busy: BTreeSet::new() }
    }

    pub(crate) fn cycles(&self, bytes: u64) -> Cycle {
        (bytes as f64 * self.cycles_per_byte).ceil() as Cycle
    }

    /// Returns whether the copy takes time, and so holds up its stream until [`Self::finish_before`] gives that.
    pub(crate) fn start(&mut self, stream: StreamId, bytes: u64, is_upload: bool, now: Cycle) -> bool {
        let (cycles, free_at) = (self.cycles(bytes), &mut self.free_at[usize::from(is_upload)]);
        *free_at = now.max(*free_at) + cycles;
        cycles > 0 && self.busy.insert((*free_at, stream))
    }

    /// Forgets a stream's copy. Returns whether it had one.
    pub(crate) fn cancel(&mut self, stream: StreamId) -> bool {
        self.busy.extract_if(.., |&(_, other)| other == stream).count() > 0
    }

    /// A resumed run has the same copies under way, but not their times.
    pub(crate) fn checkpoint(&mut self, state: &mut State) {
        let streams = |busy: &BTreeSet<(Cycle, StreamId)>| BTreeSet::from_iter(busy.iter().map(|&(_, stream)| stream));
        let copying = streams(&self.busy);
        state.keep_if("busy", &mut self.busy, |saved| saved.len() == copying.len() && streams(saved) == copying);
        state.keep("free_at", &mut self.free_at);
    }

    pub(crate) fn next_end(&self) -> Cycle {
        self.busy.first().map_or(NEVER, |&(end, _)| end)
    }

    pub(crate) fn finish_before(&mut self, limit: Cycle) -> Option<(Cycle, StreamId)> {
        (self.next_end() < limit).then(|| self.busy.pop_first()).flatten()
    }
}
