//! What must be the same in a resumed run as in the one that saved the checkpoint.

use std::collections::BTreeMap;

use crate::{GpuConfig, RunOptions};

/// Each key, with its value as TOML.
pub(super) type Settings = BTreeMap<String, String>;

pub(super) fn settings(config: &GpuConfig, options: &RunOptions) -> Settings {
    let RunOptions { functional, profile, timeline, traced_cycles: [from, to], .. } = *options;
    let flags = [("--functional", functional), ("--profile", profile), ("--trace-out", timeline)];
    let mut settings: Settings =
        flags.map(|(flag, is_on)| (flag.into(), if is_on { "on" } else { "off" }.into())).into();
    settings.insert("--trace-cycles".to_owned(), format!("{from}..{to}"));
    let mut unvisited = Vec::from_iter(toml::Table::try_from(config).expect("a configuration is TOML"));
    while let Some((key, value)) = unvisited.pop() {
        match value {
            toml::Value::Table(table) => {
                unvisited.extend(table.into_iter().map(|(name, value)| (format!("{key}.{name}"), value)));
            }
            value => drop(settings.insert(key, value.to_string())),
        }
    }
    settings
}

/// The first difference. A key that only `own` has is taken to be newer than the checkpoint, unless it is an option
/// of a policy.
pub(super) fn difference(saved: &Settings, own: &Settings) -> Option<String> {
    let is_policy = |key: &str| own.contains_key(&format!("{key}.name"));
    let is_option = |key: &&String| key.rsplit_once('.').is_some_and(|(table, _)| is_policy(table));
    let key = saved.keys().chain(own.keys().filter(is_option)).find(|&key| saved.get(key) != own.get(key))?;
    let value_in = |settings: &Settings| {
        let named = settings.get(key).or_else(|| settings.get(&format!("{key}.name")));
        named.map_or("not set", String::as_str).to_owned()
    };
    Some(format!("`{key}` was {} when it was saved, and is {} now", value_in(saved), value_in(own)))
}
