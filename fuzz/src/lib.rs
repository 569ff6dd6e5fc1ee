//! What the fuzz targets share.

pub mod archive;
mod mutation;

use std::path::PathBuf;
use std::sync::LazyLock;

use tempfile::TempDir;
use warpsim_config::{load, show};
use warpsim_sim_top::{Gpu, GpuConfig, Registry, RunOptions};

pub use mutation::{mutate_words, odd_number, replace};

/// Separates the files of one input.
const SEPARATOR: u8 = b'\x0c';

/// The working directory, so that a name in an input means one of the input's own files or none.
static SCRATCH: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    std::env::set_current_dir(folder.path()).unwrap();
    folder
});

/// Cuts an input at its form feeds. The parts that it lacks are empty.
pub fn parts<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut parts = input.splitn(N, |&byte| byte == SEPARATOR);
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

pub fn write(name: &str, contents: &[u8]) {
    std::fs::write(SCRATCH.path().join(name), contents).unwrap();
}

/// Whether a text could name a file outside the working directory, perhaps by way of an escape.
pub fn has_paths(text: &[u8]) -> bool {
    text.iter().any(|byte| b"/\\".contains(byte))
}

/// So few SMs and channels that a GPU is built in a moment.
pub const SMALL: [&str; 3] = ["clusters=1", "memory.channels=1", "memory.capacity_mib=1"];

/// Its caches are small too, so that a checkpoint is mostly structure.
pub fn tiny_gpu(launch_latency: u32) -> GpuConfig {
    let caches = "sm.ldst.unified_kib=0 sm.ldst.l1.sets=2 sm.ldst.l1.ways=2 sm.ldst.constant_cache.sets=1 \
        memory.slices_per_channel=1 memory.l2.sets=32 memory.l2.ways=1";
    let sets = SMALL.into_iter().chain(caches.split_whitespace()).map(str::to_owned);
    let sets = Vec::from_iter(sets.chain([format!("dispatch.launch_latency={launch_latency}")]));
    load(&[], &sets, &Registry::default()).unwrap().config
}

thread_local! {
    pub static REGISTRY: Registry = Registry::default();
}

/// A configuration is refused, or else it builds and what `config show` prints of it loads back the same.
pub fn check_configuration(gpus: &[&str], sets: &[String]) {
    REGISTRY.with(|registry| {
        let Ok(loaded) = load(&Vec::from_iter(gpus.iter().map(PathBuf::from)), sets, registry) else { return };
        if let Err(invalid) = Gpu::new(loaded.config.clone(), registry, RunOptions::default()) {
            return drop(loaded.explain(&invalid));
        }
        write("shown.toml", show(&loaded.config).as_bytes());
        assert_eq!(load(&["shown.toml".into()], &[], registry).unwrap().config, loaded.config);
    });
}
