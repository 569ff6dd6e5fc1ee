use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use warpsim_model::{KernelId, Metric, Profile, Site};

proptest! {
    /// Some of the numbers compete for one place among the recent ones.
    #[test]
    fn a_profile_is_a_map_from_sites_to_sums(
        steps in vec((0..2u32, select(&[0, 1, 16, 256, 257, 4112, u32::MAX][..]), 1..9u64, 0..10u8), 0..80),
    ) {
        let (mut profile, mut total, mut expected) = (Profile::default(), Profile::default(), BTreeMap::new());
        for (kernel, instruction, count, action) in steps {
            let site = Site { kernel: KernelId(kernel), instruction };
            profile.add(site, Metric::Sectors, count);
            *expected.entry(site).or_default() += count;
            if action == 0 {
                total.absorb(&mut profile, |kernel| kernel);
            }
        }
        total.absorb(&mut profile, |kernel| kernel);
        let sums = total.sorted().into_iter().map(|(site, counts)| (site, counts.metrics[Metric::Sectors as usize]));
        prop_assert_eq!(sums.collect::<BTreeMap<_, _>>(), expected);
    }
}
