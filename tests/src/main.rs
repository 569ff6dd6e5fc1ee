//! A researcher's own binary: warpsim with more policies, some of them broken on purpose.

mod broken;
mod sound;
mod stuck;

fn main() -> std::process::ExitCode {
    let mut registry = warpsim::Registry::default();
    sound::register(&mut registry);
    broken::register(&mut registry);
    stuck::register(&mut registry);
    warpsim::main(registry)
}
