//! A GPGPU-Sim option file, a second that it can include as `b`, and a BookSim file that it can name as `n`.

#![no_main]

use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target};
use warpsim_fuzz::{SMALL, check_configuration, has_paths, mutate_words, parts, write};

fuzz_target!(|input: &[u8]| -> Corpus {
    let [options, included, network] = parts(input);
    if has_paths(options) || has_paths(included) {
        return Corpus::Reject;
    }
    write("small.toml", SMALL.join("\n").as_bytes());
    write("a", options);
    write("b", included);
    // With a comment first it is no option file, so the paths in it cannot be followed.
    write("n", &[b"//\n", network].concat());
    // Only the first layer starts from GPGPU-Sim's defaults.
    check_configuration(if options.starts_with(b"#") { &["a"] } else { &["small.toml", "a"] }, &[]);
    Corpus::Keep
});

fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate_words(buffer, size, max_size, seed)
});
