//! Works out, when an instruction issues, what it will ask of the unit.

use warpsim_model::{
    AccessKind, CacheHint, Fault, Invalid, LINE_BYTES, Origin, SECTOR_BYTES, SECTORS_PER_LINE, Segment, State, Tally,
    WarpAccess, WarpSet,
};

use crate::{AccessList, Coalescer, LaneAccesses, LdstConfig, LdstPolicies, ReadOnlyCacheConfig, SharedBanks};

/// Where a warp's local memory lies in the addresses that the caches see. Threads are interleaved word by word.
#[derive(Clone, Copy, Debug, Default)]
pub struct LocalMemoryMap {
    first_lane: u64,
    /// From one word of a thread to its next.
    pub word_stride: u64,
}

impl LocalMemoryMap {
    const BASE: u64 = 0x1f88_0000;

    /// For the warp that starts with the `first_thread`th of the `threads` that the whole GPU holds.
    pub fn new(first_thread: u64, threads: u64) -> Self {
        Self { first_lane: Self::BASE + 4 * first_thread, word_stride: 4 * threads }
    }

    /// Turns the access's local offsets into addresses.
    #[inline]
    pub fn apply(&self, access: &mut WarpAccess) {
        for lane in access.local.iter() {
            let offset = access.addresses[lane];
            access.addresses[lane] = self.first_lane + 4 * lane as u64 + offset / 4 * self.word_stride + offset % 4;
        }
    }
}

/// Whose instruction it is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Owner {
    /// The SM's own number for it, which comes back through [`crate::Core`].
    pub ticket: u32,
    pub warps: WarpSet,
    pub origin: Origin,
    /// Its number in a profile.
    pub instruction: u32,
}

/// What an instruction has left to do. Its storage is used again and again.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) owner: Owner,
    pub(crate) kind: AccessKind,
    pub(crate) shared_passes: u32,
    pub(crate) constant_passes: u32,
    pub(crate) is_texture: bool,
    /// Lines that are still to be read from the constant or texture cache, the next one last.
    pub(crate) read_only_lines: Vec<u64>,
    /// Global segments, then local ones.
    pub(crate) segments: Vec<Segment>,
    pub(crate) first_local: usize,
    pub(crate) next_segment: usize,
    /// Whether the global segments go straight to L2.
    pub(crate) skips_l1: bool,
    /// Sectors that are unanswered, and one for each stage that still holds the instruction.
    pub(crate) outstanding: u32,
}

pub(crate) struct Planner {
    config: LdstConfig,
    coalescer: Box<dyn Coalescer>,
    shared_banks: Box<dyn SharedBanks>,
    lines: AccessList,
    scratch: Vec<Segment>,
}

impl Planner {
    pub(crate) fn new(config: &LdstConfig, policies: &LdstPolicies) -> Result<Self, Invalid> {
        Ok(Self {
            config: config.clone(),
            coalescer: policies.coalescers.build("coalescer", &config.coalescer, &())?,
            shared_banks: policies.shared_banks.build("shared_banks", &config.shared_banks, &())?,
            lines: AccessList::default(),
            scratch: Vec::new(),
        })
    }

    /// Local addresses have been through [`LocalMemoryMap::apply`].
    #[inline]
    pub(crate) fn plan(&mut self, access: &WarpAccess, local_word_stride: u64, plan: &mut Plan) -> Result<(), Fault> {
        let config = &self.config;
        let bytes = u32::from(if config.ignores_vector_width { access.element_bytes } else { access.bytes });
        let skips_l1 = match access.hint {
            _ if access.kind == AccessKind::Atomic => true,
            CacheHint::SkipL1 => true,
            CacheHint::ReadOnly | CacheHint::Texture => false,
            CacheHint::Coherent => config.coherent_skips_l1 || config.global_skips_l1,
            _ => config.global_skips_l1,
        };
        (plan.kind, plan.skips_l1, plan.shared_passes, plan.next_segment) = (access.kind, skips_l1, 0, 0);
        plan.segments.clear();
        let in_space = |lanes| LaneAccesses::new(lanes, &access.addresses, bytes, access.kind);
        plan.constant_passes = 0;
        plan.is_texture =
            (access.hint, access.kind) == (CacheHint::Texture, AccessKind::Read) && access.constant.is_empty();
        let mut lines_of = |lanes, cache: &ReadOnlyCacheConfig, line_bytes| {
            self.lines.of_lines(&in_space(lanes), if cache.sets > 0 { cache.line_bytes } else { line_bytes });
            if cache.sets > 0 {
                plan.read_only_lines.extend(self.lines.accesses().iter().rev().map(|line| line.address));
            }
            self.lines.cycles()
        };
        if !access.constant.is_empty() && (config.constant_line_bytes != 0 || config.constant_cache.sets > 0) {
            plan.constant_passes = lines_of(access.constant, &config.constant_cache, config.constant_line_bytes);
        }
        let has_texture_cache = plan.is_texture && config.texture_cache.sets > 0;
        if has_texture_cache {
            lines_of(access.global, &config.texture_cache, 0);
        }
        if !access.shared.is_empty() {
            plan.shared_passes = self.shared_banks.passes(&in_space(access.shared));
            if plan.shared_passes == 0 {
                return Err(Fault::broken_contract(
                    "shared-bank model",
                    &config.shared_banks.name,
                    "it counted no pass",
                ));
            }
        }
        if !access.global.is_empty() && !has_texture_cache {
            self.coalesce(&LaneAccesses { skips_l1, ..in_space(access.global) }, &mut plan.segments)?;
        }
        plan.first_local = plan.segments.len();
        if !access.local.is_empty() {
            for word in (0..bytes.div_ceil(4)).rev() {
                let addresses =
                    access.addresses.map(|address| address.wrapping_add(u64::from(word) * local_word_stride));
                let words = LaneAccesses::new(access.local, &addresses, bytes.min(4), access.kind);
                // Local memory always goes through L1, even for an atomic.
                self.coalesce(&LaneAccesses { skips_l1: false, ..words }, &mut plan.segments)?;
            }
        }
        Ok(())
    }

    fn coalesce(&mut self, accesses: &LaneAccesses<'_>, segments: &mut Vec<Segment>) -> Result<(), Fault> {
        let first = segments.len();
        self.coalescer.coalesce(accesses, segments);
        let new = segments.get(first..).unwrap_or_default();
        let is_sound = |segment: &Segment| {
            let bytes = u64::from(segment.bytes);
            bytes.is_power_of_two()
                && (SECTOR_BYTES..=LINE_BYTES).contains(&bytes)
                && segment.address & (bytes - 1) == 0
        };
        if new.is_empty() || !new.iter().all(is_sound) {
            let what = "it must give at least one segment, and each of 32, 64 or 128 aligned bytes";
            return Err(Fault::broken_contract("coalescer", &self.config.coalescer.name, what));
        }
        // A sectored L1 looks up one sector at a time, the highest first.
        if self.config.l1.sectored && !accesses.skips_l1 && new.iter().any(|segment| segment.sector_count() > 1) {
            self.scratch.extend(segments.drain(first..));
            for segment in self.scratch.drain(..) {
                let used = (0..SECTORS_PER_LINE).rev().filter(|&sector| segment.used[sector] != 0);
                segments.extend(used.map(|sector| segment.sector(sector)));
            }
        }
        Ok(())
    }

    pub(crate) fn add_working_set(&self, set: &mut warpsim_model::WorkingSet) {
        self.coalescer.add_working_set(set);
        self.shared_banks.add_working_set(set);
    }

    pub(crate) fn checkpoint(&mut self, state: &mut State) {
        state.policy("coalescer", &mut *self.coalescer);
        state.policy("shared_banks", &mut *self.shared_banks);
    }

    pub(crate) fn drain_counters(&mut self, tally: &mut Tally) {
        tally.drain_policy("coalescer_", &mut *self.coalescer);
        tally.drain_policy("shared_", &mut *self.shared_banks);
    }
}
