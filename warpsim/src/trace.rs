//! Runs an Accel-Sim trace.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use warpsim_cuda::Reporter;
use warpsim_model::{Fault, Kernel, StreamId};
use warpsim_sim_top::{Gpu, Marker, Until};
use warpsim_trace::{Command, TracedKernel};

use crate::console::Console;

/// Returns the exit status, or `None` if the simulation has failed.
pub(crate) fn run(path: &Path, gpu: &mut Gpu, console: &mut Console) -> anyhow::Result<Option<u8>> {
    ensure!(
        !gpu.forms_groups(),
        "`sm.reconvergence` is a model that regroups threads, but a trace has only the warps that the GPU formed"
    );
    let commands = warpsim_trace::read_list(path, gpu.config().trace)?;
    for command in &commands {
        match command {
            Command::Launch(kernel) => {
                gpu.config().check_launch(&kernel.shape()).with_context(|| kernel.path().display().to_string())?;
            }
            Command::Ignored(warning) => console.warning(warning),
            _ => {}
        }
    }
    let streams = BTreeMap::from([(0, Gpu::DEFAULT_STREAM)]);
    let played = Player { gpu, console, streams, unfinished: VecDeque::new() }.play(commands);
    Ok(played.inspect_err(|error| console.error(&error.to_string())).ok().map(|()| 0))
}

struct Player<'a> {
    gpu: &'a mut Gpu,
    console: &'a mut Console,
    /// By the traced program's handles.
    streams: BTreeMap<u64, StreamId>,
    /// Kernels that have been launched, and their ends.
    unfinished: VecDeque<(Arc<TracedKernel>, Marker)>,
}

impl Player<'_> {
    fn play(mut self, commands: Vec<Command>) -> anyhow::Result<()> {
        let dispatch = &self.gpu.config().dispatch;
        let window = if dispatch.kernels_share_sms { dispatch.max_concurrent_kernels } else { 1 };
        for command in commands {
            match command {
                Command::Upload { address, bytes } => {
                    // The tracer records only copies that block.
                    self.run_until_left(0)?;
                    self.gpu.note_upload(address, bytes);
                }
                Command::Launch(kernel) => {
                    self.run_until_left(window - 1)?;
                    let gpu = &mut *self.gpu;
                    let stream = *self.streams.entry(kernel.stream()).or_insert_with(|| gpu.create_stream(false, 0));
                    gpu.launch(stream, kernel.clone())?;
                    self.unfinished.push_back((kernel, gpu.record(stream)));
                }
                _ => {}
            }
        }
        Ok(self.run_until_left(0)?)
    }

    /// Waits for all but the latest `kernels`.
    fn run_until_left(&mut self, kernels: usize) -> Result<(), Fault> {
        let excess = self.unfinished.len().saturating_sub(kernels);
        for (kernel, end) in self.unfinished.drain(..excess) {
            self.gpu.run(Until::Reached(&end))?;
            kernel.warnings().iter().for_each(|warning| self.console.warning(warning));
        }
        Ok(())
    }
}
