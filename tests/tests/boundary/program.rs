//! The program crashes, is killed, forks, is a script, or exits with work pending.

use crate::run::{Ending, Folder, signal};

fn run(words: &str) -> Ending {
    Folder::new().run(words).end()
}

#[test]
fn a_crash_keeps_the_output_and_the_statistics() {
    run("-- ./app count sync crash").is(139, "counted 1", &["killed by signal 11"]).counted(1, true);
}

#[test]
fn a_crash_within_a_call_does_too() {
    run("-- ./app count sync bad_copy").is(139, "counted 1", &["killed by signal 11"]).counted(1, true);
}

#[test]
fn short_work_is_still_run_after_a_crash() {
    run("-- ./app count count crash").is(139, "", &["killed by signal 11"]).counted(2, true);
}

#[test]
fn endless_work_is_not() {
    for mode in ["", "--functional"] {
        let ending = run(&format!("{mode} -- ./app count sync spin crash"));
        ending.is(125, "counted 1", &["killed by signal 11", "had not finished"]).counted(1, false);
    }
}

#[test]
fn a_program_is_killed_in_host_code() {
    for step in ["compute", "sleep"] {
        let mut run = Folder::new().run(&format!("-- ./app count sync ready {step}"));
        assert!(signal("KILL", run.ready().id));
        run.end().is(137, "counted 1", &["killed by signal 9"]).counted(1, true);
    }
}

#[test]
fn a_program_is_killed_while_it_waits_for_a_kernel() {
    // The script goes on for long enough to hide how its child ended. The child of the third keeps the socket open.
    for words in [
        "./app count sync spin ready sync",
        "sh -c './app count sync spin ready sync; true'",
        "./app count sync fork sleep parent spin ready sync",
    ] {
        let mut run = Folder::new().run(&format!("-- {words}"));
        assert!(signal("KILL", run.ready().blocked().id));
        run.end().is(125, "counted 1", &["had not finished"]).counted(1, false);
    }
}

#[test]
fn work_that_is_pending_at_exit_is_run() {
    let ending = run("-- ./app count greet 3").is(3, "hello", &["without waiting for its kernels"]);
    ending.counted(2, true);
}

#[test]
fn unless_it_waits_for_the_program() {
    for mode in ["", "--functional"] {
        run(&format!("{mode} -- ./app count spin")).is(125, "", &["had not finished"]).counted(1, false);
    }
}

#[test]
fn a_child_that_is_forked_before_any_call_can_use_cuda_and_so_can_its_parent() {
    let ending = run("-- ./app fork count count sync parent wait count sync");
    ending.is(0, "counted 2|counted 1", &[]).counted(3, true);
}

/// CUDA gives it `cudaErrorInitializationError`.
#[test]
fn a_child_that_is_forked_after_a_call_cannot_and_is_told_why() {
    let ending = run("-- ./app count sync fork sync parent wait count sync");
    ending.is(0, "counted 1|error 3|counted 2", &["forked after"]).counted(2, true);
}

#[test]
fn a_child_that_goes_on_with_cuda_after_its_parent_is_served() {
    let mut run = Folder::new().run("-- ./app fork count ready read sync parent ready read 4");
    run.ready();
    run.ready();
    run.end().is(4, "counted 1", &[]).counted(1, true);
}

#[test]
fn a_child_that_outlives_the_program_is_named_and_ended() {
    // Each has the program's socket. The last has left its session, and ignores SIGTERM.
    for steps in ["sleep", "compute", "detach deaf sleep"] {
        let ending = run(&format!("-- ./app count sync fork {steps} parent 5"));
        ending.is(5, "counted 1", &["left running", "app ("]).counted(1, true);
    }
}

#[test]
fn a_parent_that_has_the_gpu_and_waits_for_a_child_that_wants_it_is_told() {
    // The child reads until its input ends, which is after its parent's first call.
    let mut run = Folder::new().run("-- ./app fork read sync parent count sync ready wait");
    run.ready();
    run.end().is(125, "counted 1|error 999", &["one CUDA process at a time"]).counted(1, false);
}

#[test]
fn a_script_runs_programs_in_turn_even_after_one_has_crashed() {
    let ending = run("-- sh -c './app count sync; ./app count crash; ./app count sync | cat; exit 6'");
    ending.is(6, "counted 1|counted 1", &[]).counted(3, true);
}

#[test]
fn a_script_runs_programs_at_once() {
    run("-- sh -c './app count sync & ./app count sync & wait'").is(0, "counted 1|counted 1", &[]).counted(2, true);
}

#[test]
fn what_a_script_leaves_in_the_background_is_named_and_ended() {
    run("-- sh -c './app count sync; sleep 1000 &'").is(0, "counted 1", &["left running", "sleep ("]);
}

#[test]
fn a_program_that_cannot_start_is_named() {
    run("-- ./absent").is(125, "", &["cannot run ./absent: No such file"]).kept_earlier_statistics();
}

#[test]
fn a_program_gets_no_descriptor_and_no_blocked_or_ignored_signal_from_warpsim() {
    // The higher signals are the C library's own.
    let look = "sh -c 'ls /proc/$$/fd; grep -E \"^Sig(Blk|Ign)\" /proc/self/status | cut -c 18-'";
    let compare = format!("[ \"$({look})\" = \"$(\"$WARPSIM\" $RUN -- {look})\" ]");
    Folder::new().shell(&compare).end().is(0, "", &[]);
}
