//! Runs what is still queued when a process has gone. Nothing can be done on its side any more.

use std::sync::atomic::Ordering;

use warpsim_sim_top::Until;

use super::waits::{Chore, SLICE_STEPS};
use super::{Context, Refusal, Served, UNKNOWN_ERROR};

fn abandoned(why: &str) -> Refusal {
    Refusal::Fatal(UNKNOWN_ERROR, format!("the program ended with work that had not finished, and {why}"))
}

impl Context<'_> {
    pub(super) fn drain(&mut self, gives_up: &mut dyn FnMut() -> bool) -> Served<()> {
        let stop = self.gpu.stop_flag();
        if self.gpu.has_kernels() && !stop.load(Ordering::Relaxed) {
            self.reporter.warning("the program has ended without waiting for its kernels, which are run now");
        }
        self.skip_host_functions();
        let end = self.gpu.record_all();
        loop {
            self.gpu.run(Until::AnyOrSteps(&[], SLICE_STEPS))?;
            match self.gpu.take_held().map(|stream| (stream, self.take_chore(stream))) {
                Some((stream, Some(Chore::Decide(decision)))) => self.decide(stream, decision)?,
                Some((stream, _)) => self.gpu.release(stream),
                None if end.reached_at().is_some() => return Ok(self.gpu.run(Until::Idle)?),
                None if self.gpu.is_livelocked() => return Err(abandoned("that spins on what nothing will change")),
                None => {}
            }
            if stop.load(Ordering::Relaxed) {
                return Err(Refusal::Fatal(UNKNOWN_ERROR, "the run was interrupted".to_owned()));
            }
            if gives_up() {
                return Err(abandoned("that is left undone, because the program was killed or has crashed"));
            }
        }
    }
}
