//! The choice between GPGPU-Sim's own crossbar and BookSim. A network file matters only if `-network_mode` is 1 in
//! the end, so it is read once a whole file of options or an override has been applied.

use std::path::PathBuf;

use super::booksim::Network;
use super::options::numbered;
use super::syntax::integer;
use super::{Importer, Translated, Translation, Write};
use crate::settings::{Place, Settings};
use crate::{ConfigError, TextFile};

pub(super) const MODE: &str = "network_mode";
pub(super) const FILE: &str = "inter_config_file";

#[derive(Default)]
pub(super) struct BookSim {
    /// The network file, and where it was named.
    pub(super) file: Option<(PathBuf, Place)>,
    /// Whether the mode or the file has been set since the last look.
    pub(super) is_stale: bool,
    /// Why the file cannot be used. Another mode or file takes it back.
    pub(super) error: Option<ConfigError>,
    pub(super) warnings: Vec<String>,
}

/// The mode, and the options of the crossbar. They are left alone while a network file is in charge.
pub(super) fn crossbar(it: &mut Translation<'_>) -> Translated {
    integer(it.value)?;
    let arbiter =
        it.other("icnt_arbiter_algo")?.map(|number| numbered(number, &["rotating", "round_robin"])).transpose()?;
    match it.other(MODE)? {
        Some(1) if it.others.contains_key(FILE) => return Ok(()),
        None | Some(1 | 2) => {}
        Some(_) => return Err("it must be 1 or 2".to_owned()),
    }
    if it.option == MODE {
        it.set("network.topology", "crossbar");
        // A network file may have replaced the crossbar, and its options with it.
        if it.others.contains_key(FILE) {
            it.set_for("", "network.topology.flit_bytes", 0);
            it.set_for("", "network.topology.ascending_bursts", true);
        }
    }
    arbiter.into_iter().for_each(|name| it.set_for("icnt_arbiter_algo", "network.topology.arbiter", name));
    for (option, side) in [("icnt_in_buffer_limit", "input"), ("icnt_out_buffer_limit", "output")] {
        it.other(option)?.into_iter().for_each(|packets| it.set_for(option, format!("network.{side}_buffer"), packets));
    }
    Ok(())
}

impl Importer {
    pub(super) fn uses_booksim(&self) -> bool {
        self.number(MODE) == Some(1)
    }

    pub(super) fn settle_network(&mut self, settings: &mut Settings) {
        if std::mem::take(&mut self.booksim.is_stale) {
            self.booksim.warnings.clear();
            self.booksim.error = self.apply_network_file(settings).err();
        }
    }

    fn apply_network_file(&mut self, settings: &mut Settings) -> Result<(), ConfigError> {
        let Some((path, place)) = self.booksim.file.as_ref().filter(|_| self.uses_booksim()) else { return Ok(()) };
        let file = TextFile::read_lossily(path).map_err(|error| ConfigError::at(place, error))?;
        let count = |key| settings.get(key).and_then(toml::Value::as_integer).unwrap_or_default();
        let slices = count("memory.channels").saturating_mul(count("memory.slices_per_channel"));
        let Network { writes, warnings, .. } = Network::read(file, count("clusters"), slices)?;
        self.booksim.warnings = warnings;
        let write = |(key, value, place)| self.write(Write { key, value, is_repeat: false }, &place, settings);
        writes.into_iter().try_for_each(write)
    }
}
