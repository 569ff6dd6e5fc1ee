//! Layers presets, files and overrides.

use std::path::{Path, PathBuf};

use toml::Value;
use warpsim_model::Invalid;
use warpsim_sim_top::{GpuConfig, Registry};

use crate::gpgpusim::Importer;
use crate::settings::{Layer, Place, Settings};
use crate::{ConfigError, PRESETS, Preset, TextFile};

/// For all overrides together. Those of a sweep are not held to the length of a command line.
const MAX_SET_BYTES: usize = 1 << 20;

pub struct Loaded {
    pub config: GpuConfig,
    /// Options that were read but are not modelled, and files that are empty.
    pub warnings: Vec<String>,
    /// Whether `-gpgpu_ptx_sim_mode` asks for a run without timing.
    pub is_functional: bool,
    settings: Settings,
}

impl Loaded {
    /// Adds where the offending value was set.
    pub fn explain(&self, invalid: &Invalid) -> ConfigError {
        self.settings.blame(&invalid.key, invalid)
    }
}

/// Each of `gpus` is a preset's name, a `.toml` file or a GPGPU-Sim option file, and overrides those before it. Each
/// of `sets` is `KEY=VALUE`, and overrides them all.
pub fn load(gpus: &[PathBuf], sets: &[String], registry: &Registry) -> Result<Loaded, ConfigError> {
    let choices: Vec<_> = registry.list().into_iter().flat_map(|(keys, _)| keys).copied().collect();
    let (mut settings, mut importer) = (Settings::new(choices.clone()), Importer::default());
    let mut warnings = Vec::new();
    PRESETS[0].apply(&mut settings)?;
    for (index, gpu) in gpus.iter().enumerate() {
        if let Some(preset) = Preset::named(gpu) {
            (settings, importer) = (Settings::new(choices.clone()), Importer::default());
            preset.apply(&mut settings)?;
        } else if gpu.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
            match settings.apply_layer(TextFile::read(gpu)?)? {
                Layer::Standalone => importer = Importer::default(),
                Layer::Empty => warnings.push(format!("{}: it sets no key", gpu.display())),
                Layer::Overrides => {}
            }
        } else {
            check_exists(gpu)?;
            if index == 0 {
                importer.apply_defaults(&mut settings)?;
            }
            importer.apply_file(gpu, &mut settings)?;
        }
    }
    if sets.iter().map(String::len).sum::<usize>() > MAX_SET_BYTES {
        return Err(ConfigError::at("--set", format_args!("the overrides exceed the limit of {MAX_SET_BYTES} bytes")));
    }
    for assignment in sets {
        apply_assignment(assignment, &mut settings, &mut importer)?;
    }
    let is_functional = importer.is_functional();
    warnings.extend(importer.finish()?);
    let loaded = Loaded { config: settings.to_config()?, warnings, is_functional, settings };
    loaded.config.validate().map_err(|invalid| loaded.explain(&invalid))?;
    Ok(loaded)
}

fn check_exists(gpu: &Path) -> Result<(), ConfigError> {
    if gpu.exists() {
        return Ok(());
    }
    let presets: Vec<_> = PRESETS.iter().map(|preset| preset.name).collect();
    Err(ConfigError::at(
        gpu.display(),
        format_args!("there is no such file or preset; the presets are {}", presets.join(", ")),
    ))
}

fn apply_assignment(assignment: &str, settings: &mut Settings, importer: &mut Importer) -> Result<(), ConfigError> {
    let place = Place::Named(format!("--set {assignment}").into());
    let (key, text) = assignment.split_once('=').ok_or_else(|| ConfigError::at(&place, "expected KEY=VALUE"))?;
    let (key, text) = (key.trim(), text.trim());
    if !key.contains('.') && settings.get(key).is_none() {
        return importer.apply_override(key.trim_start_matches('-'), text.trim_matches('"'), &place, settings);
    }
    let value = match (text.parse(), settings.get(key)) {
        (Ok(value @ Value::String(_)), _) => value,
        (Err(_), _) | (_, Some(Value::String(_))) => text.into(),
        (Ok(value), _) => value,
    };
    settings.set(key, value, &place)
}
