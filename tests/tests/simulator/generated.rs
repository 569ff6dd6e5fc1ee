//! Random race-free programs with the memory that they must leave, and random valid GPUs to run them on.

mod machines;
mod programs;
mod ptx;
mod reference;

pub use machines::settings;
pub use programs::{Program, program};

use crate::workload::Workload;

impl Program {
    /// Its [`Workload::run`] checks every buffer against the reference.
    pub fn workload(&self) -> Workload {
        let expected = reference::evaluate(self);
        let mut workload = Workload::new(&ptx::module(self))
            .buffer("table", "u32", programs::TABLE_WORDS)
            .with(format_args!("init = {:?}", reference::table()))
            .output("counters", expected.counters);
        for (index, (launch, output)) in self.launches.iter().zip(expected.outputs).enumerate() {
            let input = self.predecessor(index).map_or("table".to_owned(), |earlier| format!("out{earlier}"));
            let arguments = format!("'{input}', 'out{index}', 'counters'");
            workload = workload
                .output(&format!("out{index}"), output)
                .launch(&format!("k{index}"), launch.blocks, launch.threads, &arguments)
                .in_stream(launch.stream);
        }
        workload
    }
}
