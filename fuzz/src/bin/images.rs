//! What a program gives to CUDA: a fat binary, a cubin, PTX, or several of them linked.

#![no_main]

use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &[u8]| {
    let _ = warpsim_cuda::read_image("a", input, 70);
});
