//! Access lists for shared memory, where lanes merge by word.

use serde::{Deserialize, Serialize};
use warpsim_model::{AccessKind, LaneMask, Policy, State, WARP_SIZE};

use super::{Access, AccessList, BankCounters, touched};
use crate::coalescer::check_warp_parts;
use crate::shared_banks::check_banks;
use crate::{LaneAccesses, SharedBanks};

const WORD_BYTES: u32 = 4;

/// When a word that several lanes want is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Broadcast {
    /// In a cycle to itself, after all other words, as in the GPGPU-Sim of 2010.
    OwnCycle,
    /// One such word in a cycle, beside one lane from every other bank: NVIDIA's rule for compute 1.x.
    OnePerStep,
    /// Like any other word: NVIDIA's rule from compute 2.0 on.
    EveryWord,
}

/// The options of the `access_list` shared-bank model. The defaults are those of compute 1.x.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SharedRule {
    /// A power of two up to 64. Each is four bytes wide.
    pub banks: usize,
    /// A power of two up to 32. Lanes in different parts of the warp never merge or share a cycle.
    pub warp_parts: usize,
    pub broadcast: Broadcast,
}

impl Default for SharedRule {
    fn default() -> Self {
        Self { banks: 16, warp_parts: 2, broadcast: Broadcast::OnePerStep }
    }
}

impl SharedRule {
    fn bank_of(&self, address: u64) -> usize {
        (address / u64::from(WORD_BYTES)) as usize % self.banks
    }
}

impl AccessList {
    /// Lists a shared access: every word of every lane. Atomics never merge.
    ///
    /// # Panics
    /// It may, if a field of `rule` is outside its range.
    pub fn of_shared(&mut self, accesses: &LaneAccesses<'_>, rule: &SharedRule) {
        self.accesses.clear();
        let mut counters = BankCounters::new();
        let words = |lane| touched(accesses, lane, WORD_BYTES);
        // Broadcasts are numbered above all that the banks' counters can reach.
        let widest = accesses.lanes.iter().map(|lane| words(lane).count()).max().unwrap_or(0);
        let mut last_broadcast = (WARP_SIZE * widest) as u32;
        for (part, lanes) in accesses.parts(rule.warp_parts).enumerate() {
            counters.begin_part(part * WARP_SIZE / rule.warp_parts);
            let first_order = counters.next[0];
            for (lane, word) in lanes.iter().flat_map(|lane| words(lane).map(move |word| (lane, word))) {
                let joins = |access: &&mut Access| access.address == word && accesses.kind != AccessKind::Atomic;
                let Some(access) = self.waiting.iter_mut().find(joins) else {
                    let order = counters.take(rule.bank_of(word));
                    self.waiting.push(Access::new(word, WORD_BYTES, LaneMask::only(lane), order));
                    continue;
                };
                access.lanes.insert(lane);
                if rule.broadcast == Broadcast::OwnCycle {
                    last_broadcast += 1;
                    access.order = last_broadcast;
                }
            }
            if rule.broadcast == Broadcast::OnePerStep {
                counters.next.fill(self.serve_in_steps(first_order, rule));
            } else {
                self.accesses.append(&mut self.waiting);
            }
        }
        self.sort();
    }

    /// Numbers the waiting words by the rule of compute 1.x, from `order` on. Returns the first number left unused.
    fn serve_in_steps(&mut self, mut order: u32, rule: &SharedRule) -> u32 {
        while !self.waiting.is_empty() {
            let mut busy_banks = 0u64;
            // NVIDIA does not say which word is chosen. Here it is the first that is still shared.
            if let Some(index) = self.waiting.iter().position(|word| word.lanes.len() > 1) {
                let word = self.waiting.remove(index);
                busy_banks = 1 << rule.bank_of(word.address);
                self.accesses.push(Access { order, ..word });
            }
            self.waiting.retain_mut(|word| {
                let bank = 1 << rule.bank_of(word.address);
                if busy_banks & bank == 0 {
                    busy_banks |= bank;
                    let lanes = word.lanes.iter().take(1).collect();
                    self.accesses.push(Access { lanes, order, ..*word });
                    word.lanes -= lanes;
                }
                !word.lanes.is_empty()
            });
            order += 1;
        }
        order
    }
}

/// Takes a pass for each order number.
pub(crate) struct ListBanks {
    rule: SharedRule,
    list: AccessList,
}

impl ListBanks {
    pub(crate) fn new(rule: SharedRule) -> Result<Self, String> {
        check_warp_parts(rule.warp_parts)?;
        check_banks("banks", rule.banks)?;
        Ok(Self { rule, list: AccessList::default() })
    }
}

impl Policy for ListBanks {
    fn checkpoint(&mut self, _: &mut State) {}
}

impl SharedBanks for ListBanks {
    fn passes(&mut self, accesses: &LaneAccesses<'_>) -> u32 {
        self.list.of_shared(accesses, &self.rule);
        self.list.cycles()
    }
}
