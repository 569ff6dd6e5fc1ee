//! Plug-ins that take work and never give it back. All their names start with `broken`.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use warpsim::Registry;
use warpsim::policy::{
    Arrival, Barriers, Cycle, Dependencies, Descriptor, DramRequest, DramScheduler, Envelope, Flow, Formation, Group,
    IssueView, KernelId, LaneMask, Member, NEVER, Network, NoOptions, Pc, Policy, Receivers, Reconvergence, Release,
    Stepping, TrackerError, TrackerId, TrackerPool, WarpScheduler, WarpSet, WarpSlot,
};

const NAME: &str = "broken_stuck";
const SUMMARY: &str = "keeps all that it gets";

pub(crate) fn register(registry: &mut Registry) {
    registry.schedulers().register(NAME, SUMMARY, |stuck: Stuck, _| Ok(Box::new(stuck)));
    registry.dram_schedulers().register(NAME, SUMMARY, |stuck: Stuck, _| Ok(Box::new(stuck)));
    registry.barrier_units().register(NAME, SUMMARY, |stuck: Stuck, _| Ok(Box::new(stuck)));
    registry.dependency_trackers().register(NAME, SUMMARY, |stuck: Stuck, _| Ok(Box::new(stuck)));
    registry.reconvergence_models().register(NAME, SUMMARY, |stuck: Stuck, _| Ok(Box::new(stuck)));
    registry.networks().register(NAME, SUMMARY, |stuck: Stuck, _| Ok(Box::new(stuck)));
    registry.tracker_pools().register(NAME, SUMMARY, |_: NoOptions, shape| {
        let pool = Registry::default().tracker_pools().build("pool", &"fifo".into(), shape);
        Ok(Box::new(Hoarding(pool.map_err(|invalid| invalid.to_string())?)))
    });
}

#[derive(Default, Serialize, Deserialize)]
struct Stuck {
    /// It asks to be called in every cycle, so that the clock runs on.
    polls: bool,
    /// As a reconvergence model, it has a formation.
    forms: bool,
}

impl Policy for Stuck {}

impl WarpScheduler for Stuck {
    fn pick(&mut self, _: &IssueView<'_>) -> Option<WarpSlot> {
        None
    }

    fn next_wake(&self, now: Cycle) -> Cycle {
        if self.polls { now + 1 } else { NEVER }
    }
}

impl DramScheduler for Stuck {
    fn enqueue(&mut self, _: DramRequest) {}

    fn banks_with_work(&self) -> u64 {
        self.polls.into()
    }

    fn take(&mut self, _: usize, _: Option<u32>) -> Option<DramRequest> {
        None
    }
}

impl Barriers for Stuck {
    fn start(&mut self, _: usize, _: WarpSet) {}

    fn arrive(&mut self, _: usize, _: Arrival, _: LaneMask, _: &mut Vec<Release>) {}

    fn exit(&mut self, _: usize, _: WarpSlot, _: LaneMask, _: &mut Vec<Release>) {}
}

impl Dependencies for Stuck {
    fn start(&mut self, _: WarpSlot, _: usize) {}

    fn is_clear(&self, _: Member, _: &Descriptor) -> bool {
        false
    }

    fn reserve(&mut self, _: Member, _: &Descriptor) {}

    fn release(&mut self, _: Member, _: &Descriptor) {}
}

impl Reconvergence for Stuck {
    fn has_independent_threads(&self) -> bool {
        true
    }

    fn start(&mut self, _: Member, _: KernelId) {}

    fn group(&self, _: WarpSlot) -> Option<Group<'_>> {
        None
    }

    fn advance(&mut self, _: Member, _: Pc, _: Flow<'_>) {}

    fn resume(&mut self, _: Member) {}

    fn formation(&mut self) -> Option<&mut dyn Formation> {
        if self.forms { Some(self) } else { None }
    }
}

impl Formation for Stuck {
    fn unlock(&mut self, _: &[Member]) {}

    fn merge(&mut self) {}

    fn fill(&mut self, _: WarpSlot) -> bool {
        false
    }

    fn vacate(&mut self, _: WarpSlot) {}

    fn is_merging(&self) -> bool {
        self.polls
    }

    fn has_group(&self) -> bool {
        false
    }
}

impl Network for Stuck {
    fn inject(&mut self, _: usize, _: Cycle, _: Envelope) {}

    fn backlog(&self, _: usize) -> usize {
        0
    }

    fn run(&mut self, _: Range<Cycle>, _: Stepping, _: &mut dyn Receivers) {}

    fn next_work(&self) -> Cycle {
        if self.polls { 0 } else { NEVER }
    }
}

/// Takes every thread for one that it still tracks.
struct Hoarding(Box<dyn TrackerPool>);

impl Policy for Hoarding {}

impl TrackerPool for Hoarding {
    fn register(&mut self, core: usize, pc: Pc, members: &[Member]) -> Result<Option<TrackerId>, TrackerError> {
        self.0.register(core, pc, members)
    }

    fn members(&self, tracker: TrackerId) -> &[Member] {
        self.0.members(tracker)
    }

    fn signal_available(&mut self, core: usize, threads: Member, pc: Pc) -> Result<bool, TrackerError> {
        self.0.signal_available(core, threads, pc)
    }

    fn deregister(&mut self, tracker: TrackerId) {
        self.0.deregister(tracker);
    }

    fn signal_complete(&mut self, core: usize, threads: Member, pc: Pc) -> Result<LaneMask, TrackerError> {
        self.0.signal_complete(core, threads, pc)
    }

    fn is_tracked(&self, _: usize, _: Member, _: Option<Pc>) -> bool {
        true
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn free(&self) -> usize {
        self.0.free()
    }
}
