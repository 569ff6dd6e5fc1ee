use proptest::collection::vec;
use proptest::prelude::*;
use warpsim_model::{Descriptor, OpClass};

proptest! {
    #[test]
    fn an_instruction_uses_a_set_if_one_of_its_registers_is_in_it(
        destinations in vec(0..300u32, 0..3),
        sources in vec(0..300u32, 0..6),
        members in vec(0..300u32, 0..80),
    ) {
        let mut set = [0u64; 5];
        members.iter().for_each(|&name| set[name as usize / 64] |= 1 << (name % 64));
        let expected = destinations.iter().chain(&sources).any(|name| members.contains(name));
        prop_assert_eq!(Descriptor::new(OpClass::Simple, &destinations, &sources).uses_any(&set), expected);
    }
}
