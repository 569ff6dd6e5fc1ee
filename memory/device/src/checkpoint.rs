//! The layout of memory in a checkpoint. A resumed run has made the host's allocations again, so those are only
//! checked, while the device's own are made here. The owner deals with their contents.

use std::collections::BTreeMap;

use warpsim_model::State;

use crate::{DeviceMemory, Residence};

impl DeviceMemory {
    /// Where the next allocation on the device's heap goes.
    pub fn heap_end(&self) -> u64 {
        let (region, addresses, _) = Residence::KernelHeap.region();
        addresses.start + self.spent[region]
    }

    /// Returns whether an allocation could go there.
    pub fn set_heap_end(&mut self, address: u64) -> bool {
        let (region, addresses, alignment) = Residence::KernelHeap.region();
        let last = self.neighbours(addresses.end - 1).find(|info| info.residence == Residence::KernelHeap);
        let is_past_all = last.is_none_or(|info| info.address + info.bytes.max(1) <= address);
        let is_valid = addresses.contains(&address) && address.is_multiple_of(alignment) && is_past_all;
        if is_valid {
            self.spent[region] = address - addresses.start;
        }
        is_valid
    }

    /// The address and size of each allocation on the device's heap, or of each other one.
    fn extents(&self, on_heap: bool) -> Vec<(u64, u64)> {
        let chosen = self.allocations().filter(|info| (info.residence == Residence::KernelHeap) == on_heap);
        chosen.map(|info| (info.address, info.bytes)).collect()
    }

    pub fn checkpoint(&mut self, state: &mut State) {
        let allocations = self.extents(false);
        state.keep_if("allocations", &mut allocations.clone(), |saved| *saved == allocations);
        let mut overruns = BTreeMap::from_iter(self.margins.written.drain());
        state.keep("overruns", &mut overruns);
        self.margins.written.extend(overruns);

        let (mut heap, mut heap_end) = (self.extents(true), self.heap_end());
        state.keep("heap", &mut heap);
        state.keep("heap_end", &mut heap_end);
        if state.is_restoring() && !self.replace_heap(&heap, heap_end) {
            state.refuse("the device's heap does not fit this run");
        }
    }

    fn replace_heap(&mut self, heap: &[(u64, u64)], end: u64) -> bool {
        for (address, _) in self.extents(true) {
            self.free(address, &[Residence::KernelHeap]);
        }
        let is_placed = |&(address, bytes): &(u64, u64)| {
            self.set_heap_end(address) && self.allocate(bytes, Residence::KernelHeap).is_ok()
        };
        heap.iter().all(is_placed) && self.set_heap_end(end)
    }
}
