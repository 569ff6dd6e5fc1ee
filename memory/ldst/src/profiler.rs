//! Counts sectors, conflicts and hits for each instruction.

use warpsim_cache::{Cache, Lookup};
use warpsim_model::{AccessKind, Metric, Packet, Profile, Site};

use crate::plan::Plan;

#[derive(Default)]
pub(crate) struct Profiler {
    pub(crate) profile: Profile,
}

impl Profiler {
    #[inline]
    fn count(&mut self, plan: &Plan, counts: [(Metric, u64); 2]) {
        let site = Site { kernel: plan.owner.origin.kernel, instruction: plan.owner.instruction };
        let metrics = &mut self.profile.of(site).metrics;
        counts.into_iter().for_each(|(metric, count)| metrics[metric as usize] += count);
    }

    pub(crate) fn on_plan(&mut self, plan: &Plan) {
        let sectors = plan.segments.iter().map(|segment| u64::from(segment.sector_count())).sum();
        let conflicts = plan.shared_passes.saturating_sub(1).into();
        self.count(plan, [(Metric::Sectors, sectors), (Metric::SharedBankConflicts, conflicts)]);
    }

    pub(crate) fn on_look_up(&mut self, plan: &Plan, lookup: Lookup) {
        self.count(plan, [(Metric::L1Accesses, 1), (Metric::L1Hits, (lookup == Lookup::Hit).into())]);
    }

    /// Before `l1` has taken it in. A reply to L1's own fetch counts once, even if it comes in pieces.
    pub(crate) fn on_reply(&mut self, reply: &Packet, plans: &[Plan], l1: &Cache) {
        let ticket = match (reply.ticket, reply.kind) {
            (Cache::OWN_TICKET, AccessKind::Read) => l1.cause_of_unanswered(&reply.segment).map(|read| read.ticket),
            (ticket, _) => Some(ticket),
        };
        if let Some(plan) = ticket.and_then(|ticket| plans.get(ticket as usize)) {
            self.count(plan, [(Metric::L2Accesses, 1), (Metric::L2Hits, reply.hit_l2.into())]);
        }
    }
}
