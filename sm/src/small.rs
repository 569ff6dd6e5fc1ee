//! A configuration for examples and tests. Those of real GPUs are the `warpsim-config` crate's.

use std::collections::BTreeMap;

use toml::{Table, Value};
use warpsim_ldst::LdstConfig;
use warpsim_model::OpClass;

use crate::{Cost, SmConfig};

/// An SM with room for 4 blocks and 256 threads, whose execution units have one stage.
pub fn small_sm() -> SmConfig {
    let classes = OpClass::ALL.into_iter().filter(|&class| class != OpClass::Memory);
    let costs: BTreeMap<_, _> = classes.map(|class| (class, Cost { latency: 1, interval: 1 })).collect();
    let build = || -> Result<_, Box<dyn std::error::Error>> {
        let mut table: Table = include_str!("small.toml").parse()?;
        table.insert("costs".to_owned(), Value::try_from(costs)?);
        table.insert("ldst".to_owned(), Value::try_from(LdstConfig::default())?);
        Ok(table.try_into()?)
    };
    build().expect("small.toml has every other key")
}
