//! Which set a line belongs to.

use warpsim_model::{NoOptions, Policies, Policy, State};

use crate::{CacheGeometry, Ipoly};

pub trait SetIndex: Policy {
    /// The set of a line, given its address divided by the line's size. It must be below the number of sets.
    fn set_of(&self, line: u64) -> usize;
}

/// Mixes a line's upper bits into its plain index.
struct Mixed<F> {
    sets: usize,
    mix: F,
}

impl<F: Send> Policy for Mixed<F> {
    fn checkpoint(&mut self, _: &mut State) {}
}

impl<F: Fn(u64, usize) -> usize + Send> SetIndex for Mixed<F> {
    fn set_of(&self, line: u64) -> usize {
        (self.mix)(line >> self.sets.ilog2(), line as usize & (self.sets - 1))
    }
}

pub(crate) fn built_in() -> Policies<dyn SetIndex, CacheGeometry> {
    let mut policies = Policies::<dyn SetIndex, CacheGeometry>::default();
    policies.register("linear", "the line's number modulo the sets", |_: NoOptions, &CacheGeometry { sets, .. }| {
        Ok(Box::new(Mixed { sets, mix: |_, index| index }))
    });
    policies.register("xor", "XORs in the next higher bits", |_: NoOptions, &CacheGeometry { sets, .. }| {
        Ok(Box::new(Mixed { sets, mix: move |upper, index| index ^ upper as usize & (sets - 1) }))
    });
    policies.register("ipoly", "a polynomial hash of the higher bits", |_: NoOptions, &CacheGeometry { sets, .. }| {
        let ipoly = Ipoly::new(sets);
        Ok(Box::new(Mixed { sets, mix: move |upper, index| ipoly.hash(upper, index) }))
    });
    policies.register(
        "fermi",
        "the hash of Fermi's L1, for 32 or 64 sets",
        |_: NoOptions, &CacheGeometry { sets, .. }| {
            let mix = move |upper: u64, index: usize| {
                let address = (upper as usize * sets) << 7;
                index ^ (address >> 13 & 7 | address >> 14 & 8 | address >> 15 & 16)
            };
            match sets {
                32 | 64 => Ok(Box::new(Mixed { sets, mix })),
                _ => Err(format!("it needs 32 or 64 sets, not {sets}")),
            }
        },
    );
    policies
}
