//! warpsim with one more replacement policy, `srrip`: static re-reference interval prediction (Jaleel et al., "High
//! performance cache replacement using re-reference interval prediction", 2010). A line that is never used again
//! leaves before one that has been, so a scan does not flush the cache.

use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use warpsim::Registry;
use warpsim::policy::{CacheGeometry, Packet, Policy, Replacement, State, Tally};

#[derive(Serialize, Deserialize)]
struct Options {
    /// The prediction at which a line may be evicted.
    distant: u8,
}

impl Default for Options {
    fn default() -> Self {
        Self { distant: 3 }
    }
}

struct Srrip {
    distant: u8,
    /// For each set and way: how far off its line's next use is thought to be.
    predictions: Vec<Vec<u8>>,
    agings: u64,
}

impl Srrip {
    fn new(options: Options, geometry: &CacheGeometry) -> Self {
        Self { distant: options.distant, predictions: vec![vec![0; geometry.ways]; geometry.sets], agings: 0 }
    }
}

impl Replacement for Srrip {
    fn on_insert(&mut self, set: usize, way: usize, _: &Packet) {
        self.predictions[set][way] = self.distant.saturating_sub(1);
    }

    fn on_hit(&mut self, set: usize, way: usize, _: &Packet) {
        self.predictions[set][way] = 0;
    }

    fn victim(&mut self, set: usize, may_evict: &dyn Fn(usize) -> bool) -> usize {
        let predictions = &mut self.predictions[set];
        let victim =
            (0..predictions.len()).filter(|&way| may_evict(way)).max_by_key(|&way| predictions[way]).unwrap_or(0);
        let shortfall = self.distant - predictions[victim];
        predictions.iter_mut().for_each(|age| *age = age.saturating_add(shortfall).min(self.distant));
        self.agings += u64::from(shortfall);
        victim
    }
}

impl Policy for Srrip {
    fn drain_counters(&mut self, tally: &mut Tally) {
        tally.add("agings", std::mem::take(&mut self.agings));
    }

    fn checkpoint(&mut self, state: &mut State) {
        state.keep_each("predictions", self.predictions.iter_mut().flatten());
    }
}

fn main() -> ExitCode {
    let mut registry = Registry::default();
    registry.replacement_policies().register(
        "srrip",
        "evicts the line whose next use seems furthest",
        |options, geometry| Ok(Box::new(Srrip::new(options, geometry))),
    );
    warpsim::main(registry)
}

#[test]
fn conforms() -> Result<(), String> {
    warpsim::conformance::check_replacement(|geometry| Box::new(Srrip::new(Options::default(), geometry)))
}
