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
    // The device is the only other table that has a name.
    let is_policy = |key: &str| key != "device" && own.contains_key(&format!("{key}.name"));
    let is_option = |key: &&String| key.rsplit_once('.').is_some_and(|(table, _)| is_policy(table));
    let key = saved.keys().chain(own.keys().filter(is_option)).find(|&key| saved.get(key) != own.get(key))?;
    let value_in = |settings: &Settings| {
        let named = settings.get(key).or_else(|| settings.get(&format!("{key}.name")));
        named.map_or("not set", String::as_str).to_owned()
    };
    Some(format!("`{key}` was {} when it was saved, and is {} now", value_in(saved), value_in(own)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_of_a_later_release_is_no_difference_but_another_option_is() {
        let of = |keys: &[&str]| keys.iter().map(|&key| (key.to_owned(), "1".to_owned())).collect::<Settings>();
        let saved = ["device.name", "sm.scheduler.name", "sm.scheduler.warps"];
        let with = |key| difference(&of(&saved), &of(&[&saved[..], &[key]].concat()));
        assert_eq!([with("device.new"), with("sm.new")], [None, None]);
        assert_eq!(
            with("sm.scheduler.slack").unwrap(),
            "`sm.scheduler.slack` was not set when it was saved, and is 1 now"
        );
    }
}
