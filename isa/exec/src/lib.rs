//! Executes PTX. Each instruction is lowered once to a micro-op, a closure that runs across a warp's 32 lanes with the
//! host's vector instructions. This crate knows values and effects, and no cycles.
//!
//! To add an instruction, write a function in one of the `ops` modules and name it in the table in `ops.rs`.
//!
//! ```
//! use warpsim_device_memory::DeviceMemory;
//! use warpsim_exec::{LoadedImage, LoweringConfig, VectorLevel};
//! use warpsim_ptx::{Image, Source};
//!
//! let text = ".version 7.0 .target sm_70 .address_size 64
//!             .entry k() { .reg .b32 %r; frob.b32 %r, 1; }";
//! let image = Image::parse(vec![Source::new("k.ptx", text)?])?;
//! let loaded = LoadedImage::load(image, &mut DeviceMemory::new(1 << 20), |_| None)?;
//! let error = loaded.lower("k", &LoweringConfig::default(), VectorLevel::best()).err().unwrap();
//! assert!(error.to_string().starts_with("k.ptx:2: the instruction `frob.b32` is not supported"));
//! # Ok::<(), warpsim_ptx::Error>(())
//! ```

mod block;
mod bounds;
mod code;
mod context;
mod expansion;
mod folding;
mod launch;
mod load;
mod lowering;
mod module;
mod narrow;
mod ops;
mod printf;
mod registers;
mod softfloat;
mod spaces;
mod storage;
mod texture;
mod vector;

pub use code::{BankNumbers, CallParameters, Code, LoweringConfig};
pub use launch::Launch;
pub use load::{LoadedImage, PlacedVariable};
pub use module::Module;
pub use ops::{InstructionFamily, RefusedInstruction, instruction_families, refused_instructions};
pub use texture::{TextureHeader, TextureLevel};
pub use vector::VectorLevel;
