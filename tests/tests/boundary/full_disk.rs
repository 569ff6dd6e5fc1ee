//! There is no room for what warpsim writes.

use crate::run::{Ending, Folder};

const FULL: &str = "No space left on device";
const SAXPY: &str = concat!("'", env!("CARGO_MANIFEST_DIR"), "/../examples/saxpy.toml'");

fn shell(script: &str) -> Ending {
    Folder::new().shell(script).end()
}

/// A folder with a launch description, `a.toml`, which needs no file besides those that are asked for.
fn described() -> Folder {
    let folder = Folder::new();
    folder.write("a.ptx", ".version 7.0\n.target sm_70\n.address_size 64\n.entry idle() { ret; }\n");
    folder.write("a.toml", "ptx = 'a.ptx'\nlaunches = [{ kernel = 'idle', grid = 1000, block = 1 }]\n");
    folder
}

#[test]
fn for_the_statistics() {
    let ending = shell("\"$WARPSIM\" run --stats /dev/full -- ./app count sync");
    ending.is(125, "counted 1", &["simulated 1 launch", "cannot write the statistics to /dev/full", FULL]);
}

#[test]
fn for_the_timeline() {
    let ending = Folder::new().run("--trace-out /dev/full -- ./app count sync").end();
    ending.is(125, "counted 1", &["cannot write /dev/full", FULL]).counted(1, true);
}

#[test]
fn one_output_that_fails_costs_no_other() {
    let run = "\"$WARPSIM\" run --stats /dev/full --capture tmp/calls -- ./app count sync";
    let script = format!("{run}; \"$WARPSIM\" $RUN tmp/calls; status=$?; rm tmp/calls; exit $status");
    shell(&script).is(0, "counted 1", &["cannot write the statistics", FULL]).counted(1, true);
}

#[test]
fn for_a_checkpoint() {
    let folder = described();
    let launch = "{ kernel = 'idle', grid = 1, block = 1 }";
    folder.write("a.toml", &format!("ptx = 'a.ptx'\nlaunches = [{launch}, {launch}]"));
    folder.run("--checkpoint /dev/full a.toml").end().is(125, "", &["cannot save a checkpoint: /dev/full", FULL]);
}

#[test]
fn for_a_capture() {
    let ending = Folder::new().run("--capture /dev/full -- ./app count sync").end();
    ending.is(125, "counted 1", &["cannot write the capture", FULL]);
}

#[test]
fn a_file_that_is_cut_short_does_not_replace_an_earlier_one() {
    for options in ["--stats stats.json", "--trace-out stats.json"] {
        let ending = described().shell(&format!("ulimit -f 2; exec \"$WARPSIM\" run {options} a.toml")).end();
        ending.is(125, "", &["cannot write", "stats.json: File too large"]).kept_earlier_statistics();
    }
    let script = "\"$WARPSIM\" $RUN a.toml; mv stats.json tmp; echo '\"earlier\"' >stats.json; ulimit -f 2
                  \"$WARPSIM\" report tmp/stats.json -o stats.json; status=$?; rm tmp/*; exit $status";
    described().shell(script).end().is(125, "", &["stats.json: File too large"]).kept_earlier_statistics();
}

#[test]
fn for_the_shim() {
    let ending = shell("ulimit -f 2; exec \"$WARPSIM\" $RUN -- ./app count sync");
    ending.is(125, "", &["File too large", "ulimit -f"]).kept_earlier_statistics();
}

#[test]
fn for_what_pending_kernels_print() {
    Folder::new().run("-- ./app greet >/dev/full").end().is(125, "", &["cannot print", FULL]).counted(1, false);
}

#[test]
fn for_standard_output() {
    let run = format!("run --functional {SAXPY}");
    let commands = ["list", "config show", "completions bash", "csv stats.json", "compare stats.json stats.json"];
    for command in commands.into_iter().chain([&run, "run --gpgpusim-output a.toml"]) {
        let script = format!("\"$WARPSIM\" $RUN a.toml && \"$WARPSIM\" {command} >/dev/full");
        described().shell(&script).end().is(125, "", &[FULL]);
    }
}

#[test]
fn a_full_standard_error_costs_only_the_messages() {
    Folder::new().run("-- ./app count sync 2>/dev/full").end().is(0, "counted 1", &[]).counted(1, true);
}

#[test]
fn for_the_compilers_files() {
    let folder = || Folder::new().with_nvcc("set -e; cp app \"$TMPDIR/intermediate\"");
    let ending = folder().shell("ulimit -f 0; exec \"$WARPSIM\" $RUN app.cu").end();
    ending.is(125, "", &["cannot write in the temporary folder", "File too large"]).kept_earlier_statistics();
    let ending = folder().shell("ulimit -c 0; ulimit -f 2; exec \"$WARPSIM\" $RUN app.cu").end();
    ending.is(125, "", &["could not compile", "File size limit exceeded"]).kept_earlier_statistics();
}

/// Runs a script with a file system of 16 KiB at `tmp`, and prints what is left there.
fn on_a_small_disk(folder: Folder, script: &str) -> Ending {
    let mount = "mount -t tmpfs -o size=16k none tmp";
    folder.shell(&format!("unshare --mount sh -c '{mount} && {script}; status=$?; ls -A tmp; exit $status'")).end()
}

#[test]
#[ignore = "needs root: tests/with-root runs it"]
fn on_a_real_disk_for_a_file() {
    let script = "echo earlier >tmp/trace; \"$WARPSIM\" $RUN --trace-out tmp/trace a.toml; cat tmp/trace";
    on_a_small_disk(described(), script).is(0, "earlier|trace", &["cannot write tmp/trace", FULL]).counted(1, true);
}

#[test]
#[ignore = "needs root: tests/with-root runs it"]
fn on_a_real_disk_for_the_compilers_files() {
    let ending = on_a_small_disk(Folder::new().with_nvcc(""), "\"$WARPSIM\" $RUN app.cu");
    ending.is(125, "", &["could not compile", "is free in", "TMPDIR"]).kept_earlier_statistics();
}
