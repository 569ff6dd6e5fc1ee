//! Runs an unmodified CUDA program against a simulated GPU.
//!
//! The program is started with a thin `libcudart` and `libcuda` (the `shim` folder) in front of NVIDIA's. They forward
//! each call over a private socket to this process, which serves it from a [`warpsim_sim_top::Gpu`]. The GPU advances
//! only while the program waits for it, so the results do not depend on how fast the host is. A small process
//! between the two (the `keeper` folder) sees to it that nothing of the program outlives the run.

mod connections;
mod context;
mod cubin;
mod door;
mod error_texts;
mod family;
mod fatbin;
mod images;
mod keeper;
mod libraries;
mod process;
mod program;
mod properties;
mod protocol;
mod recording;
mod replay;
mod shims;

#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use images::read as read_image;
pub use process::{Finished, ProcessError, Reporter, run_program};
pub use recording::{CAPTURE, Recorder};
pub use replay::{ReplayError, replay};
pub use shims::{Api, Function, functions};
