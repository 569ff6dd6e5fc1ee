//! What a run records on request, beyond its counters: counts for each instruction, and a timeline.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use crate::{Cycle, KernelId, Map, State, WarpSlot, WorkingSet};
use serde::{Deserialize, Serialize};

macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant),+
        }

        impl $name {
            /// The name of each one's counter, in the order of their numbers.
            pub const NAMES: &[&str] = &[$($text),+];
        }
    };
}

named! {
    /// What a scheduler did with a cycle. If its warps wait for different things, the first of these counts.
    SlotUse {
        Issued = "issue_slots",
        /// A warp was ready, but the load/store unit had no room, or what waits for it held all the collectors.
        MemoryThrottle = "stall_memory_throttle",
        /// A warp was ready, but its arithmetic unit had no room.
        BusyPipe = "stall_busy_pipe",
        /// A warp could have issued, but the policy chose none, or another scheduler took the unit.
        NotSelected = "stall_not_selected",
        /// For a load from anywhere but shared memory, or for asynchronous copies.
        LongScoreboard = "stall_long_scoreboard",
        /// In a call of the device's runtime or library.
        DeviceLaunch = "stall_device_launch",
        /// At a fence, or behind an atomic or an acquire.
        Fence = "stall_fence",
        Barrier = "stall_barrier",
        /// For arithmetic, or a load from shared memory.
        ShortScoreboard = "stall_short_scoreboard",
        /// For the instructions of another part of a split warp, or for a group to form.
        Divergence = "stall_divergence",
        Fetch = "stall_fetch",
        Sleep = "stall_sleep",
        /// The threads have exited, but their last instructions or stores have not finished.
        Drain = "stall_drain",
        /// The SM had a block, but none of its warps were this scheduler's.
        NoWarp = "stall_no_warp",
    }
}

named! {
    /// What else is counted for an instruction.
    Metric {
        WarpInstructions = "warp_instructions",
        ThreadInstructions = "thread_instructions",
        Sectors = "sectors",
        SharedBankConflicts = "shared_bank_conflicts",
        L1Accesses = "l1d_accesses",
        L1Hits = "l1d_hits",
        L2Accesses = "l2_accesses",
        L2Hits = "l2_hits",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InstructionCounts {
    pub slots: [u64; SlotUse::NAMES.len()],
    pub metrics: [u64; Metric::NAMES.len()],
}

impl InstructionCounts {
    /// The counts that are not zero, by name.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let names = SlotUse::NAMES.iter().chain(Metric::NAMES).copied();
        names.zip(self.slots.into_iter().chain(self.metrics)).filter(|&(_, count)| count > 0)
    }
}

/// An instruction of a launch, numbered as [`crate::Descriptor::number`] does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Site {
    pub kernel: KernelId,
    pub instruction: u32,
}

/// Counts for each instruction of each launch.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// Apart from the counts, which are large, so that the table stays in the host's cache.
    places: Map<Site, u32>,
    counts: Vec<InstructionCounts>,
    /// Some of `places`, to be had without hashing.
    recent: Vec<Option<(Site, u32)>>,
}

const RECENT: usize = 256;

impl Profile {
    #[inline(always)]
    pub fn of(&mut self, site: Site) -> &mut InstructionCounts {
        // Numbers are consecutive, or are offsets that step by 8 or 16.
        let index = (site.instruction ^ site.instruction >> RECENT.ilog2()) as usize % RECENT;
        let place = match self.recent.get(index) {
            Some(&Some((recent, place))) if recent == site => place,
            _ => self.look_up(site, index),
        };
        &mut self.counts[place as usize]
    }

    #[inline(never)]
    fn look_up(&mut self, site: Site, index: usize) -> u32 {
        let place = *self.places.entry(site).or_insert_with(|| {
            self.counts.push(InstructionCounts::default());
            self.counts.len() as u32 - 1
        });
        self.recent.resize(self.recent.len().max(index + 1), None);
        self.recent[index] = Some((site, place));
        place
    }

    #[doc(hidden)]
    pub fn add_working_set(&self, set: &mut WorkingSet) {
        /// A window reaches only a few instructions of a longer kernel.
        const SHORT: usize = 64;
        set.add(&self.recent[..]);
        if self.counts.len() <= SHORT {
            set.add(&self.counts[..]);
        }
    }

    #[inline]
    pub fn add(&mut self, site: Site, metric: Metric, count: u64) {
        self.of(site).metrics[metric as usize] += count;
    }

    /// Takes all of `other`'s counts. `owner` says under which launch those of each are kept.
    pub fn absorb(&mut self, other: &mut Self, mut owner: impl FnMut(KernelId) -> KernelId) {
        for (site, place) in other.places.drain() {
            let counts = &other.counts[place as usize];
            let sum = self.of(Site { kernel: owner(site.kernel), ..site });
            let sums = sum.slots.iter_mut().chain(&mut sum.metrics);
            sums.zip(counts.slots.iter().chain(&counts.metrics)).for_each(|(sum, count)| *sum += count);
        }
        other.counts.clear();
        other.recent.clear();
    }

    /// Counts are saved by name, so that a later release can add some.
    pub fn checkpoint(&mut self, state: &mut State, is_known: impl Fn(Site) -> bool) {
        let by_name =
            |counts: &InstructionCounts| counts.named().map(|(name, count)| (name.to_owned(), count)).collect();
        let mut sites: Vec<(Site, BTreeMap<String, u64>)> =
            self.sorted().into_iter().map(|(site, counts)| (site, by_name(counts))).collect();
        state.keep_if("profile", &mut sites, |sites| sites.iter().all(|&(site, _)| is_known(site)));
        for (site, saved) in sites {
            let InstructionCounts { slots, metrics } = self.of(site);
            for (name, count) in SlotUse::NAMES.iter().chain(Metric::NAMES).zip(slots.iter_mut().chain(metrics)) {
                *count = saved.get(*name).copied().unwrap_or_default();
            }
        }
    }

    /// By launch, and then by number.
    pub fn sorted(&self) -> Vec<(Site, &InstructionCounts)> {
        let mut all: Vec<_> = self.places.iter().map(|(&site, &place)| (site, &self.counts[place as usize])).collect();
        all.sort_unstable_by_key(|&(site, _)| site);
        all
    }
}

/// An instruction as a listing shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    pub text: String,
    /// Its line in the PTX, or its address in SASS.
    pub place: String,
    /// The file and line that it was compiled from.
    pub source: Option<(String, u64)>,
}

/// As a message shows it.
impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = self.source.as_ref().map(|(file, line)| format!(", from {file}:{line}"));
        write!(f, "`{}` ({}{})", self.text, self.place, origin.unwrap_or_default())
    }
}

/// A block's stay on an SM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockSpan {
    pub kernel: KernelId,
    pub index: u64,
    pub sm: u32,
    /// Its first warp's slot, which no other block has at the same time.
    pub slot: WarpSlot,
    pub cycles: Range<Cycle>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IssueEvent {
    pub site: Site,
    pub sm: u32,
    pub slot: WarpSlot,
    pub cycle: Cycle,
}

/// What to record. None of it changes the simulation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wanted {
    pub profile: bool,
    pub blocks: bool,
    /// The cycles in which every issue is recorded.
    pub issues: Range<Cycle>,
}

#[derive(Clone, Debug, Default)]
pub struct Recording {
    pub profile: Profile,
    pub blocks: Vec<BlockSpan>,
    pub issues: Vec<IssueEvent>,
}

impl Recording {
    /// Takes all that `other` holds. See [`Profile::absorb`].
    pub fn absorb(&mut self, other: &mut Self, owner: impl FnMut(KernelId) -> KernelId) {
        self.profile.absorb(&mut other.profile, owner);
        self.blocks.append(&mut other.blocks);
        self.issues.append(&mut other.issues);
    }
}
