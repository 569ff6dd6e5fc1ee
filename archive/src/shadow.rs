//! Finds what has changed in the memory that a program and its GPU share.

use std::collections::BTreeMap;

use warpsim_device_memory::{DeviceMemory, Residence};

const PAGE_BYTES: usize = 4096;

/// The address and contents of each pinned or managed allocation.
pub fn mapped_allocations(memory: &DeviceMemory) -> impl Iterator<Item = (u64, &[u8])> {
    let mapped = memory.allocations().filter(|info| matches!(info.residence, Residence::Pinned | Residence::Managed));
    mapped.filter_map(|info| Some((info.address, memory.bytes(info.address, info.bytes).ok()?)))
}

/// A copy of every pinned or managed allocation. One that is new counts as having held zeros.
#[derive(Default)]
pub struct Shadow {
    copies: BTreeMap<u64, Vec<u8>>,
}

impl Shadow {
    /// Brings the copies of the allocations whose addresses `is_wanted` accepts up to date. `changed` gets the
    /// address, the old bytes and the new bytes of each page that differed.
    pub fn catch_up(
        &mut self,
        memory: &DeviceMemory,
        is_wanted: impl Fn(u64) -> bool,
        mut changed: impl FnMut(u64, &[u8], &[u8]),
    ) {
        self.copies.retain(|&address, _| memory.allocation_at(address).is_some());
        for (start, contents) in mapped_allocations(memory).filter(|&(start, _)| is_wanted(start)) {
            let copy = self.copies.entry(start).or_insert_with(|| vec![0; contents.len()]);
            let pages = (start..).step_by(PAGE_BYTES).zip(copy.chunks_mut(PAGE_BYTES).zip(contents.chunks(PAGE_BYTES)));
            for (address, (page, current)) in pages.filter(|(_, (page, current))| page != current) {
                // The program may be writing to it, so it is read only once.
                let old = page.to_vec();
                page.copy_from_slice(current);
                changed(address, &old, page);
            }
        }
    }
}
