//! What is done about a program that makes no call, and may be waiting for something that will not happen by itself.

use crate::context::{CALLS_AFTER_FAILURE, Context};
use crate::family::is_asleep;

/// A process is stuck if all its threads are asleep at so many looks in a row, and may be if it makes no call for so
/// many. There are 20 looks a second.
const ASLEEP_TICKS: u32 = 10;
const SILENT_TICKS: u32 = 100;

impl Context<'_> {
    /// Nothing has happened for a tick. `has_rival` is whether another process waits to be served. Returns whether it
    /// has given way.
    pub(crate) fn note_silence(&mut self, has_rival: bool) -> bool {
        let (waits, pid) = (&mut self.waits, self.program.pid());
        waits.silent_ticks = waits.silent_ticks.saturating_add(1);
        waits.asleep_ticks =
            if waits.unfinished > 0 && pid.is_some_and(is_asleep) { waits.asleep_ticks + 1 } else { 0 };
        let (is_asleep, is_silent) = (waits.asleep_ticks >= ASLEEP_TICKS, waits.silent_ticks == SILENT_TICKS);
        let can_give_way =
            if waits.has_started { !waits.is_overdue && !waits.waiters.is_empty() } else { waits.unfinished > 0 };
        if can_give_way && (is_asleep || waits.silent_ticks >= SILENT_TICKS) {
            if self.sticky.is_some() {
                self.failed_calls = CALLS_AFTER_FAILURE;
            } else if !is_asleep {
                self.reporter.warning(
                    "a host function has been queued or running for five seconds while the program made no progress \
                     in CUDA, so the GPU goes on; cycle counts may now depend on the host's speed",
                );
            }
            self.give_way();
            return true;
        }
        let has_mapped = || self.gpu.memory().mapped_by_host().next().is_some();
        if is_silent && self.gpu.has_kernels() && has_mapped() {
            self.reporter.warning(
                "kernels are queued, but they run only while the program waits in a CUDA call; if it is polling \
                 mapped or managed memory, it must call cudaStreamQuery in that loop, or it will wait for ever",
            );
        }
        if is_silent && has_rival {
            self.reporter.warning(
                "a second CUDA process is kept waiting until the first ends; if the first waits for it, neither will",
            );
        }
        false
    }

    /// Lets the GPU go on although a host function is running, or although no call waits for it.
    pub(crate) fn give_way(&mut self) {
        let waits = &mut self.waits;
        *(if waits.has_started { &mut waits.is_overdue } else { &mut waits.runs_unasked }) = true;
    }
}
