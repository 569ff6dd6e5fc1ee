//! Parsing and linking, against the PTX ISA and naive graph algorithms.

mod errors;
mod graphs;
mod initializers;
mod limits;
mod linking;
mod robustness;

use warpsim_ptx::{Error, Image, Program, Source};

/// One line, so that a test's text starts on line 2.
const HEADER: &str = ".version 8.0 .target sm_80 .address_size 64\n";

/// The modules are called `m0.ptx`, `m1.ptx` and so on.
fn image(modules: &[&str]) -> Result<Image, Error> {
    let source = |(index, text)| Source::new(format!("m{index}.ptx"), format!("{HEADER}{text}")).unwrap();
    Image::parse(modules.iter().enumerate().map(source).collect())
}

fn variable_address(index: usize) -> u64 {
    0x7700_0000_0000 + 0x1_0000 * index as u64
}

fn addresses(image: &Image) -> Vec<u64> {
    (0..image.variables().count()).map(variable_address).collect()
}

/// Works out every initial value, and links the kernel `k`.
fn link_image(image: &Image) -> Result<Program, Error> {
    let addresses = addresses(image);
    for index in 0..addresses.len() {
        image.initial_bytes(index, &addresses)?;
    }
    image.link("k", &addresses)
}

fn link(modules: &[&str]) -> Result<Program, Error> {
    link_image(&image(modules)?)
}
