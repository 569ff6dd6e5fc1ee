//! `--checkpoint` and `--resume`.

use std::time::{Duration, Instant};

use anyhow::Context;
use warpsim_cuda::Reporter;
use warpsim_sim_top::{CHECKPOINT, Checkpoint, CheckpointSink, Gpu};

use crate::cli::RunArguments;
use crate::console::Console;
use crate::output_file::OutputFile;
use crate::{capture, text};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);

enum Schedule {
    /// Once so many launches are complete.
    After(u64),
    Every {
        interval: Duration,
        since: Option<Instant>,
    },
    Done,
}

struct CheckpointFile {
    file: OutputFile,
    name: String,
    schedule: Schedule,
}

impl CheckpointSink for CheckpointFile {
    fn is_due(&mut self, launches_complete: u64) -> bool {
        match self.schedule {
            Schedule::After(launches) => launches_complete >= launches,
            Schedule::Every { interval, since } => since.is_none_or(|since| since.elapsed() >= interval),
            Schedule::Done => false,
        }
    }

    fn store(&mut self, checkpoint: &Checkpoint<'_>) -> Result<(), String> {
        self.file.write(|out| checkpoint.write_to(out)).map_err(|error| format!("{}: {error}", self.name))?;
        match &mut self.schedule {
            Schedule::Every { since, .. } => *since = Some(Instant::now()),
            once => *once = Schedule::Done,
        }
        Ok(())
    }
}

pub(crate) fn prepare(arguments: &RunArguments, gpu: &mut Gpu) -> anyhow::Result<()> {
    if let Some(path) = &arguments.checkpoint {
        let name = path.display().to_string();
        let file = OutputFile::prepare(path).with_context(|| format!("cannot write a checkpoint to {name}"))?;
        let interval = arguments.checkpoint_every.map_or(DEFAULT_INTERVAL, Duration::from_secs);
        let schedule = arguments.checkpoint_after.map_or(Schedule::Every { interval, since: None }, Schedule::After);
        gpu.save_checkpoints(CheckpointFile { file, name, schedule })?;
    }
    if let Some(path) = &arguments.resume {
        gpu.resume(path.display().to_string(), capture::open(path, CHECKPOINT)?)?;
    }
    Ok(())
}

/// Says what the file holds in the end.
pub(crate) fn report(arguments: &RunArguments, gpu: &Gpu, console: &mut Console) {
    match (&arguments.checkpoint, gpu.latest_checkpoint()) {
        (None, _) => {}
        (Some(path), Some((launches, cycle))) => console.note(format_args!(
            "warpsim: {} has a checkpoint from cycle {cycle}, after {}",
            path.display(),
            text::plural(launches as usize, "launch", "launches")
        )),
        (Some(_), None) => console.warning(
            "no checkpoint was saved: that needs a moment after a launch at which more work waits, no block is \
             running and the memory system is quiet, which a `dispatch.launch_latency` near 0 seldom leaves",
        ),
    }
}
