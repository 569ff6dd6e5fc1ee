//! What an SM with no work remembers.

use warpsim_model::{State, keep};

use super::{Core, Sm};

impl Sm {
    /// It has no block, and nothing under way.
    pub fn checkpoint(&mut self, state: &mut State) {
        keep!(state, self => scheduler_wake, sequence);
        self.quiet_until = 0;
        for (index, scheduler) in self.schedulers.iter_mut().enumerate() {
            state.within(format_args!("scheduler {index}"), |state| scheduler.checkpoint(state));
        }
        state.policy("fetch", &mut *self.fetch);
        state.policy("execution", &mut *self.execution);
        state.policy("launch_latency", &mut *self.service_latency);
        state.within("units", |state| self.units.checkpoint(state));
        state.within("ldst", |state| self.ldst.checkpoint(state));
        keep!(state, self.residents => warps_created);

        let Core { threads, slots, ages, hazards, tracking, .. } = &mut self.core;
        // A warp that has gone leaves these behind, and the slot's next one may be seen with them.
        keep!(state, slots => blocked, parked, awaiting_load, diverged);
        state.keep_each("ages", ages);
        state.policy("dependencies", &mut *hazards.policy);
        tracking.iter_mut().for_each(|tracking| tracking.checkpoint(state));
        threads.checkpoint(state);
    }
}
