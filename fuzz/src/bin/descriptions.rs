//! A launch description, which runs for a few cycles, or else a sweep file, which is planned.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target};
use warpsim::fuzzing::{check_sweep, run_description};
use warpsim_fuzz::{REGISTRY, SMALL, has_paths, mutate_words, write};
use warpsim_sim_top::{Gpu, GpuConfig, Registry, RunOptions};

const KERNELS: &[u8] = include_bytes!("../../../warpsim/tests/cli/kernels.ptx");
const IDLE: &[u8] = b"ptx = 'kernels.ptx'\nlaunches = [{ kernel = 'idle', grid = 1, block = 1 }]";

static CONFIG: LazyLock<GpuConfig> = LazyLock::new(|| {
    let sets = SMALL.into_iter().chain(["dispatch.launch_latency=0", "dispatch.host_link_gb_per_s=0.0"]);
    warpsim_config::load(&[], &Vec::from_iter(sets.map(str::to_owned)), &Registry::default()).unwrap().config
});

fuzz_target!(|input: &[u8]| -> Corpus {
    if has_paths(input) {
        return Corpus::Reject;
    }
    // A description can save over any of these.
    let small = SMALL.join("\n").into_bytes();
    for (name, contents) in [("kernels.ptx", KERNELS), ("idle.toml", IDLE), ("small.toml", &small), ("data", &[7; 16])]
    {
        write(name, contents);
    }
    write("a.toml", input);
    let _ = REGISTRY.with(|registry| {
        if String::from_utf8_lossy(input).contains("programs") {
            return check_sweep("a.toml", registry);
        }
        let mut options = RunOptions::default();
        options.max_cycles = Some(500);
        run_description(Path::new("a.toml"), &mut Gpu::new(CONFIG.clone(), registry, options).unwrap())
    });
    Corpus::Keep
});

fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate_words(buffer, size, max_size, seed)
});
