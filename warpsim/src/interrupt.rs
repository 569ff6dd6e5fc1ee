//! The signals that would end warpsim before it has tidied up.

use std::io;
use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::Context;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

/// The exit status after any that [`catch`] takes, which is what a shell reports for Ctrl-C.
pub(crate) const INTERRUPTED: u8 = 130;

const POLL: Duration = Duration::from_millis(10);

/// From now on Ctrl-C, SIGTERM and a closed terminal only set `stop`. A second Ctrl-C ends the process at once.
pub(crate) fn catch(stop: Arc<AtomicBool>) -> anyhow::Result<Arc<AtomicBool>> {
    survive_file_size_limit();
    let has_had_one = Arc::new(AtomicBool::new(false));
    flag::register_conditional_default(SIGINT, has_had_one.clone())
        .and_then(|_| flag::register(SIGINT, has_had_one))
        .context("cannot catch Ctrl-C")?;
    for signal in [SIGINT, SIGTERM].into_iter().chain((!is_under_nohup()).then_some(SIGHUP)) {
        flag::register(signal, stop.clone()).with_context(|| format!("cannot catch signal {signal}"))?;
    }
    Ok(stop)
}

fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_none_or(|signals| signals >> (SIGHUP - 1) & 1 != 0)
}

/// From now on, a write past `ulimit -f` is an error, as one to a full disk is.
pub(crate) fn survive_file_size_limit() {
    static CAUGHT: Once = Once::new();
    CAUGHT.call_once(|| drop(flag::register(SIGXFSZ, Arc::default())));
}

/// Waits for the child, unless `stop` is set first.
pub(crate) fn wait(child: &mut Child, stop: &AtomicBool) -> io::Result<Option<ExitStatus>> {
    while !stop.load(Ordering::Relaxed) {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(POLL);
    }
    Ok(None)
}
