//! How many passes a shared-memory access takes.

use serde::{Deserialize, Serialize};
use warpsim_model::{AccessKind, LaneMask, Policies, Policy, State, WARP_SIZE};

use crate::LaneAccesses;
use crate::access_list::ListBanks;
use crate::coalescer::check_warp_parts;

pub(crate) const MAX_BANKS: usize = 64;
/// 16 bytes that are not aligned span five words.
const MAX_WORDS: usize = 5 * WARP_SIZE;

pub trait SharedBanks: Policy {
    /// The cycles for which the access holds the unit: at least 1. Addresses are offsets in shared memory.
    fn passes(&mut self, accesses: &LaneAccesses<'_>) -> u32;
}

#[derive(Serialize, Deserialize)]
struct Options {
    /// Each is four bytes wide.
    banks: usize,
    /// The parts of a warp take their passes one after another.
    warp_parts: usize,
    /// Only one word is broadcast in an access, as on compute 1.x. Lanes that share any other conflict.
    limited_broadcast: bool,
    /// Looks only at each lane's first word, as GPGPU-Sim does.
    first_word_only: bool,
    /// Whether atomics on the same word take a pass each. In GPGPU-Sim they do not.
    atomics_serialize: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { banks: 32, warp_parts: 1, limited_broadcast: false, first_word_only: false, atomics_serialize: true }
    }
}

/// A bank serves one word in a pass, to all the lanes that want it.
struct ByWord(Options);

impl ByWord {
    fn part_passes(&self, lanes: LaneMask, accesses: &LaneAccesses<'_>) -> u32 {
        let Options { banks, limited_broadcast, first_word_only, atomics_serialize, .. } = self.0;
        let Some(first) = lanes.lowest() else { return 0 };
        let counts_lanes = atomics_serialize && accesses.kind == AccessKind::Atomic;
        let extent = if first_word_only { 0 } else { u64::from(accesses.bytes) - 1 };
        if !counts_lanes && !limited_broadcast {
            // Words within one row of the banks cannot conflict, and that is the usual case.
            let spread = |spread, address: &u64| {
                spread | address ^ accesses.addresses[first] | (address + extent) ^ accesses.addresses[first]
            };
            let spread = match lanes {
                LaneMask::ALL => accesses.addresses.iter().fold(0, spread),
                _ => lanes.iter().map(|lane| &accesses.addresses[lane]).fold(0, spread),
            };
            if spread < 4 * banks as u64 {
                return 1;
            }
            // Nor can they if no bank is asked for two different ones.
            let (mut word_of, mut clash) = ([0u32; MAX_BANKS], 0);
            let word = |lane: usize| (accesses.addresses[lane] / 4) as u32;
            lanes.iter().for_each(|lane| word_of[word(lane) as usize & (banks - 1) & (MAX_BANKS - 1)] = word(lane));
            for lane in lanes.iter() {
                let last = ((accesses.addresses[lane] + extent) / 4) as u32;
                clash |= word_of[word(lane) as usize & (banks - 1) & (MAX_BANKS - 1)] ^ word(lane) | last ^ word(lane);
            }
            if clash == 0 {
                return 1;
            }
        }

        // The distinct words, each with its number of lanes and the previous one of its bank.
        let (mut words, mut distinct) = ([(0u32, 0u8, 0u8); MAX_WORDS + 1], 0);
        let (mut newest, mut load) = ([0u8; MAX_BANKS], [0u8; MAX_BANKS]);
        for address in lanes.iter().map(|lane| accesses.addresses[lane]) {
            for word in (address / 4) as u32..=((address + extent) / 4) as u32 {
                let bank = word as usize & (banks - 1);
                let mut index = usize::from(newest[bank]);
                while index != 0 && words[index].0 != word {
                    index = words[index].2.into();
                }
                load[bank] += u8::from(index == 0 || counts_lanes || limited_broadcast);
                if index == 0 {
                    distinct += 1;
                    words[distinct] = (word, 0, std::mem::replace(&mut newest[bank], distinct as u8));
                    index = distinct;
                }
                words[index].1 += 1;
            }
        }
        if limited_broadcast && !counts_lanes {
            let shared = words[1..=distinct].iter().filter(|(_, lanes, _)| *lanes > 1);
            if let Some((word, lanes, _)) = shared.min_by_key(|(word, ..)| (*word as usize & (banks - 1), *word)) {
                load[*word as usize & (banks - 1)] -= lanes - 1;
            }
        }
        load.into_iter().max().unwrap_or_default().into()
    }
}

impl Policy for ByWord {
    fn checkpoint(&mut self, _: &mut State) {}
}

impl SharedBanks for ByWord {
    fn passes(&mut self, accesses: &LaneAccesses<'_>) -> u32 {
        accesses.parts(self.0.warp_parts).map(|lanes| self.part_passes(lanes, accesses)).sum()
    }
}

pub(crate) fn check_banks(option: &str, banks: usize) -> Result<(), String> {
    if banks.is_power_of_two() && banks <= MAX_BANKS {
        Ok(())
    } else {
        Err(format!("`{option}` must be a power of two, up to {MAX_BANKS}"))
    }
}

pub(crate) fn built_in() -> Policies<dyn SharedBanks, ()> {
    let mut policies = Policies::<dyn SharedBanks, ()>::default();
    policies.register("by_word", "as many passes as the most distinct words in one bank", |options: Options, ()| {
        check_warp_parts(options.warp_parts)?;
        check_banks("banks", options.banks)?;
        Ok(Box::new(ByWord(options)))
    });
    let summary =
        "a pass for each order number of an access list (`broadcast`: `one_per_step`, `every_word` or `own_cycle`)";
    policies.register("access_list", summary, |rule, ()| Ok(Box::new(ListBanks::new(rule)?)));
    policies
}
