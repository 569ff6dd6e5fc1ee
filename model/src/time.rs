use std::ops::Range;

use num_integer::Integer;

/// A count of clock edges. It means core cycles unless a component says that it runs on another clock.
pub type Cycle = u64;

/// The wake-up time of a component that has nothing to do.
pub const NEVER: Cycle = Cycle::MAX;

/// Converts cycles of one clock to cycles of another. Edge 0 of all clocks coincides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClockRatio {
    from: u64,
    to: u64,
}

impl ClockRatio {
    /// Both frequencies are in the same unit, and neither is zero.
    pub fn new(from: u64, to: u64) -> Self {
        let divisor = from.gcd(&to);
        Self { from: from / divisor, to: to / divisor }
    }

    pub fn inverse(self) -> Self {
        Self { from: self.to, to: self.from }
    }

    /// The first edge of the other clock that is not earlier than `cycle`.
    #[inline]
    pub fn at_or_after(self, cycle: Cycle) -> Cycle {
        if self.from == self.to || cycle == NEVER { cycle } else { (cycle * self.to).div_ceil(self.from) }
    }

    /// The last edge of the other clock that is not later than `cycle`.
    #[inline]
    pub fn at_or_before(self, cycle: Cycle) -> Cycle {
        if self.from == self.to || cycle == NEVER { cycle } else { cycle * self.to / self.from }
    }

    /// The first edge of the other clock that is later than `cycle`.
    #[inline]
    pub fn after(self, cycle: Cycle) -> Cycle {
        self.at_or_before(cycle).saturating_add(1)
    }

    /// The edges of the other clock that fall in `cycles`.
    #[inline]
    pub fn span(self, cycles: &Range<Cycle>) -> Range<Cycle> {
        self.at_or_after(cycles.start)..self.at_or_after(cycles.end)
    }
}

/// How a component gets from one cycle to the next. Both ways give the same results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stepping {
    /// Jump to the next cycle in which there may be work.
    #[default]
    SkipIdle,
    /// Visit every cycle, to test the skipping against.
    EveryCycle,
}

impl Stepping {
    /// The cycle to visit next, not before `earliest`, for a component whose next work is at `work`.
    #[inline]
    pub fn next(self, earliest: Cycle, work: Cycle) -> Cycle {
        match self {
            Self::SkipIdle => work.max(earliest),
            Self::EveryCycle => earliest,
        }
    }
}

/// Adds up the length of a stall without being called in each of its cycles.
#[derive(Clone, Copy, Debug)]
pub struct Stall {
    since: Cycle,
}

impl Default for Stall {
    fn default() -> Self {
        Self { since: NEVER }
    }
}

impl Stall {
    /// Notes a refusal. Only the first one of a stall counts.
    #[inline]
    pub fn begin(&mut self, now: Cycle) {
        self.since = self.since.min(now);
    }

    /// Ends the stall, if there is one, and returns its length.
    #[inline]
    pub fn end(&mut self, now: Cycle) -> Cycle {
        now.saturating_sub(std::mem::replace(&mut self.since, NEVER))
    }
}
