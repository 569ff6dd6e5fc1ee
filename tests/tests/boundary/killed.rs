//! warpsim is killed.

use crate::run::{Ending, Folder, Run, signal};

/// The program computes, sleeps, waits for a kernel, ignores SIGTERM, is under a script, or has a detached child.
const PROGRAMS: [&str; 7] = [
    "./app count sync ready compute",
    "./app count sync ready sleep",
    "./app count sync spin ready sync",
    "./app count sync deaf ready sleep",
    "sh -c './app count sync ready compute; sleep 1000'",
    "sh -c './app count sync spin ready sync; sleep 1000'",
    "./app count sync fork detach ready sleep parent sleep",
];

fn kill(name: &str, mut run: Run) -> Ending {
    run.ready();
    assert!(signal(name, run.id()));
    run.end()
}

fn assert_stops_in_order(name: &str) {
    for program in PROGRAMS {
        let ending = kill(name, Folder::new().run(&format!("-- {program}")));
        ending.is(130, "counted 1", &["interrupted", "statistics are partial"]).counted(1, false);
    }
}

#[test]
fn sigterm_ends_the_program_and_leaves_partial_statistics() {
    assert_stops_in_order("TERM");
}

#[test]
fn so_does_sighup() {
    assert_stops_in_order("HUP");
}

#[test]
fn so_does_ctrl_c() {
    let mut run = Folder::new().run("-- ./app count sync fork detach ready sleep parent sleep");
    run.ready();
    assert!(signal("INT", -run.id()));
    run.end().is(130, "counted 1", &["statistics are partial"]).counted(1, false);
}

#[test]
fn under_nohup_sighup_does_nothing() {
    let mut run = Folder::new().shell("exec nohup \"$WARPSIM\" $RUN -- ./app count ready read sync");
    run.ready();
    assert!(signal("HUP", -run.id()));
    run.end().is(0, "counted 1", &[]).counted(1, true);
}

#[test]
fn sigkill_ends_the_program_too_and_leaves_earlier_statistics() {
    for program in PROGRAMS {
        let ending = kill("KILL", Folder::new().run(&format!("-- {program}")));
        ending.is(-9, "counted 1", &["the simulator was killed"]).kept_earlier_statistics();
    }
}

#[test]
fn a_program_that_is_stopped_is_ended_too() {
    let mut run = Folder::new().run("-- ./app count sync spin ready sync");
    assert!(signal("STOP", run.ready().id) && signal("TERM", run.id()));
    run.end().is(130, "counted 1", &["interrupted"]).counted(1, false);
}

#[test]
fn a_program_that_signals_its_parent_reaches_warpsim() {
    for name in ["TERM", "HUP", "INT"] {
        let run = Folder::new().run(&format!("-- sh -c './app count sync; kill -s {name} $PPID; sleep 1000'"));
        run.end().is(130, "counted 1", &["interrupted"]).counted(1, false);
    }
}

#[test]
fn if_the_keeper_is_killed_the_program_goes_with_it() {
    let mut run = Folder::new().run("-- ./app count sync ready sleep");
    assert!(signal("KILL", run.ready().parent));
    run.end().is(137, "counted 1", &["killed by signal 9"]).counted(1, true);
}

#[test]
fn the_compiler_is_ended_and_its_files_are_removed() {
    let compiling = || Folder::new().with_nvcc("sleep 1000 & echo ready $$ $PPID >&3; wait").run("app.cu 3>&1");
    kill("KILL", compiling()).is(-9, "", &[]).kept_earlier_statistics();
    for name in ["TERM", "HUP", "INT"] {
        kill(name, compiling()).is(130, "", &["interrupted while compiling", "app.cu"]);
    }
}

#[test]
fn the_compiled_program_is_removed() {
    kill("KILL", Folder::new().with_nvcc("").run("app.cu -- ready sleep")).is(-9, "", &["the simulator was killed"]);
}
