//! A whole GPU. This crate builds it from a [`GpuConfig`] and a [`Registry`], wires the clusters to the memory
//! partitions, owns the streams and block dispatch, and is the only one that advances the global clock.
//!
//! Work is queued on a [`Gpu`], and runs only while its owner waits: see [`Gpu::run`].

mod checkpoint;
mod cluster;
mod config;
#[cfg(feature = "conformance")]
pub mod conformance;
mod dispatch;
mod energy;
mod engine;
mod fabric;
mod functional;
mod gpu;
mod host_link;
mod ledger;
mod limits;
mod machine;
mod recorder;
mod registry;
mod services;
mod stats;
mod streams;
mod warming;
mod watchdog;
mod work;
mod workers;

pub use checkpoint::{CHECKPOINT, Checkpoint, CheckpointSink};
pub use config::{CdpConfig, Clocks, DeviceConfig, DispatchConfig, GpuConfig};
pub use dispatch::{BlockDispatcher, SmLoad};
pub use energy::{Energy, EnergyModel};
pub use gpu::{Gpu, LaunchOptions, Progress, RunOptions, Until};
pub use limits::LaunchError;
pub use registry::Registry;
pub use stats::{
    Counts, InstructionStats, KernelProfile, KernelStats, Sample, SourceLine, Stats, StreamStats, Timeline,
};
pub use streams::Marker;
