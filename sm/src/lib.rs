//! One streaming multiprocessor: fetch, issue, operand collection, execution units and write-back. It owns the timing
//! of registers; their values belong to an [`warpsim_model::InstructionSource`], which it knows only by that trait.
//!
//! [`Sm`] is the timed pipeline, and [`FunctionalSm`] runs the same threads with no timing. An SM does nothing per
//! cycle that it has no reason to do: every set of ready or waiting warps changes only when an event touches it.

mod activity;
mod async_copies;
mod collectors;
mod config;
#[cfg(feature = "conformance")]
pub mod conformance;
mod fetch;
mod functional;
mod occupancy;
mod pipeline;
mod policies;
mod register_banks;
mod spinning;
mod suspect;
mod threads;
mod tracking;
mod units;

pub use config::{CollectorPool, Cost, SmConfig, Unit};
pub use fetch::FetchPolicy;
pub use functional::FunctionalSm;
pub use occupancy::{Footprint, OccupancyConfig};
pub use pipeline::{ServiceLatency, Sm};
pub use policies::{SmBlueprint, SmPolicies};
pub use register_banks::{BankShape, RegisterBanks};
pub use spinning::{Liveness, Spinning};
pub use suspect::Suspect;
pub use threads::{BlockId, BlockStart, ServiceRequest};
pub use units::ExecutionModel;
