//! A configuration for examples and tests. Those of real GPUs are the `warpsim-config` crate's.

use toml::{Table, Value};
use warpsim_partition::MemoryConfig;

use crate::GpuConfig;

/// Two clusters of two of [`warpsim_sm::small_sm`].
pub fn small_gpu() -> GpuConfig {
    let build = || -> Result<_, Box<dyn std::error::Error>> {
        let mut table: Table = include_str!("small.toml").parse()?;
        table.insert("sm".to_owned(), Value::try_from(warpsim_sm::small_sm())?);
        table.insert("memory".to_owned(), Value::try_from(MemoryConfig::default())?);
        Ok(table.try_into()?)
    };
    build().expect("small.toml has every other key")
}
