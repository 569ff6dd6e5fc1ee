//! A kernel that goes wrong stops the run with a message.

use crate::catalogue::DIVERGENCE_MODELS;
use crate::workload::{FAULTS, Workload};

#[track_caller]
fn assert_stops(workload: &Workload, words: &[&str]) {
    for options in DIVERGENCE_MODELS.into_iter().chain(["--functional", "--threads=2", "--every-cycle"]) {
        let outcome = workload.attempt(options);
        outcome.failed_saying(words);
        assert_ne!(outcome.stats["complete"], true);
    }
}

fn launch(kernel: &str, threads: u32, arguments: &str) -> Workload {
    Workload::new(FAULTS).buffer("data", "u32", 64).launch(kernel, 1, threads, arguments)
}

#[test]
fn an_access_out_of_range() {
    assert_stops(&launch("store_at", 1, "'data', 1000000000"), &["store_at", "out of range"]);
    assert_stops(&launch("store_at", 1, "0, 0"), &["store_at", "0x0"]);
    assert_stops(&launch("load_shared", 32, "'data', 100000"), &["load_shared", "shared"]);
}

#[test]
fn a_misaligned_access() {
    assert_stops(&launch("store_at", 1, "'data', 2"), &["store_at", "align"]);
}

#[test]
fn a_stack_overflow() {
    assert_stops(&launch("follow_cycle", 1, "'data'"), &["follow_cycle", "stack"]);
}

#[test]
fn an_unsupported_instruction() {
    assert_stops(&Workload::probe("frobnicate.b32 %value, %value;").launch("probe", 1, 1, "0"), &["frobnicate"]);
}

#[test]
fn a_block_of_another_shape_than_the_kernel_requires_is_refused() {
    let ptx = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry exact() .reqntid 32, 2 { ret; }";
    Workload::new(ptx).launch("exact", 1, [32, 2], "").run("");
    Workload::new(ptx).launch("exact", 1, 64, "").attempt("").failed_saying(&["requires blocks of (32, 2, 1)"]);
}
