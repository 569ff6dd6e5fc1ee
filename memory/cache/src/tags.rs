//! The tag array. Lines are found through a hash table, so a look-up costs the same for 4 ways and for 256.

use warpsim_model::{ByteMask, State, prefetch_all};

use crate::CacheGeometry;

const END: u32 = u32::MAX;

/// Its sector masks have one bit for each sector.
#[derive(Clone, Copy, Default)]
pub(crate) struct Line {
    pub(crate) address: u64,
    pub(crate) written: ByteMask,
    /// The next line of the same bucket.
    next: u32,
    pub(crate) readable: u8,
    pub(crate) dirty: u8,
    pub(crate) fetching: u8,
}

impl Line {
    pub(crate) fn holds_nothing(&self) -> bool {
        self.readable | self.dirty | self.fetching == 0
    }
}

/// A set's ways fill from the first one up.
#[derive(Clone, Copy, Default)]
struct Set {
    filled: u32,
    /// Whether a store has emptied one of the filled ways.
    may_have_hole: bool,
}

pub(crate) struct Tags {
    pub(crate) lines: Vec<Line>,
    sets: Vec<Set>,
    buckets: Vec<u32>,
    /// How far apart the sets are in `lines`.
    stride: u32,
    pub(crate) ways: usize,
}

impl Tags {
    pub(crate) fn new(CacheGeometry { sets, ways }: CacheGeometry) -> Self {
        Self {
            lines: vec![Line::default(); sets * ways],
            sets: vec![Set::default(); sets],
            buckets: vec![END; (2 * sets * ways).next_power_of_two()],
            stride: ways as u32,
            ways,
        }
    }

    pub(crate) fn sets(&self) -> usize {
        self.sets.len()
    }

    pub(crate) fn max_ways(&self) -> usize {
        self.stride as usize
    }

    #[inline]
    fn bucket(&self, address: u64) -> usize {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        ((address >> 7).wrapping_mul(GOLDEN_RATIO) >> 40) as usize & (self.buckets.len() - 1)
    }

    #[inline]
    pub(crate) fn find(&self, address: u64) -> Option<usize> {
        let mut index = self.buckets[self.bucket(address)] as usize;
        loop {
            let line = self.lines.get(index)?;
            if line.address == address {
                return Some(index);
            }
            index = line.next as usize;
        }
    }

    pub(crate) fn prefetch(&self) {
        prefetch_all(&self.buckets);
        for (set, lines) in self.sets.iter().zip(self.lines.chunks(self.stride as usize)) {
            prefetch_all(&lines[..set.filled as usize]);
        }
    }

    #[inline]
    pub(crate) fn index(&self, set: usize, way: usize) -> usize {
        set * self.stride as usize + way
    }

    #[inline]
    pub(crate) fn set_and_way(&self, index: usize) -> (usize, usize) {
        ((index as u32 / self.stride) as usize, (index as u32 % self.stride) as usize)
    }

    /// A way that can be had without evicting anything.
    #[inline]
    pub(crate) fn empty_way(&mut self, set: usize) -> Option<usize> {
        let Set { filled, may_have_hole } = self.sets[set];
        if (filled as usize) < self.ways {
            return Some(filled as usize);
        }
        let ways = &self.lines[self.index(set, 0)..][..self.ways];
        let hole = if may_have_hole { ways.iter().position(Line::holds_nothing) } else { None };
        self.sets[set].may_have_hole = hole.is_some();
        hole
    }

    pub(crate) fn note_hole(&mut self, index: usize) {
        let (set, _) = self.set_and_way(index);
        self.sets[set].may_have_hole = true;
    }

    /// Puts an empty line into a way, and returns the line that was there.
    #[inline]
    pub(crate) fn replace(&mut self, set: usize, way: usize, address: u64) -> Line {
        let index = self.index(set, way);
        let old = if way == self.sets[set].filled as usize {
            self.sets[set].filled += 1;
            Line::default()
        } else {
            self.unlink(index);
            self.lines[index]
        };
        let bucket = self.bucket(address);
        let next = std::mem::replace(&mut self.buckets[bucket], index as u32);
        self.lines[index] = Line { address, next, ..Line::default() };
        old
    }

    fn unlink(&mut self, index: usize) {
        let Line { address, next, .. } = self.lines[index];
        let bucket = self.bucket(address);
        let mut before = self.buckets[bucket] as usize;
        if before == index {
            self.buckets[bucket] = next;
            return;
        }
        while self.lines[before].next as usize != index {
            before = self.lines[before].next as usize;
        }
        self.lines[before].next = next;
    }

    pub(crate) fn dirty_lines(&self) -> Vec<usize> {
        let filled = |(set, state): (usize, &Set)| self.index(set, 0)..self.index(set, state.filled as usize);
        self.sets.iter().enumerate().flat_map(filled).filter(|&index| self.lines[index].dirty != 0).collect()
    }

    /// Empties every line, but keeps its place and its fetches.
    pub(crate) fn forget_contents(&mut self) {
        for (set, lines) in self.sets.iter_mut().zip(self.lines.chunks_mut(self.stride as usize)) {
            set.may_have_hole = true;
            for line in &mut lines[..set.filled as usize] {
                (line.readable, line.dirty, line.written) = (0, 0, ByteMask::default());
            }
        }
    }

    pub(crate) fn checkpoint(&mut self, state: &mut State) {
        let saved = |line: &Line| (line.address, line.readable, line.dirty, line.written);
        let filled = self.sets.iter().zip(self.lines.chunks(self.stride as usize));
        let mut sets: Vec<Vec<_>> =
            filled.map(|(set, lines)| lines[..set.filled as usize].iter().map(saved).collect()).collect();
        state.keep_each_if("lines", &mut sets, |lines| lines.len() <= self.ways);
        if state.is_restoring() {
            self.clear();
            for (set, lines) in sets.into_iter().enumerate() {
                for (way, (address, readable, dirty, written)) in lines.into_iter().enumerate() {
                    self.replace(set, way, address);
                    let line = &mut self.lines[set * self.stride as usize + way];
                    (line.readable, line.dirty, line.written) = (readable, dirty, written);
                }
            }
        }
        state.keep_each("may_have_hole", self.sets.iter_mut().map(|set| &mut set.may_have_hole));
    }

    /// Costs only as much as was filled.
    pub(crate) fn clear(&mut self) {
        for set in 0..self.sets.len() {
            for way in 0..std::mem::take(&mut self.sets[set]).filled as usize {
                let bucket = self.bucket(self.lines[self.index(set, way)].address);
                self.buckets[bucket] = END;
            }
        }
    }
}
