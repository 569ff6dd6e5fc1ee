//! How long a warp waits in a call of the device runtime.

use serde::{Deserialize, Serialize};
use warpsim_model::{Cycle, NoOptions, Policies, Policy, Service, State};

/// The calls that take time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RuntimeCall {
    CreateStream,
    ParameterBuffer,
    Launch,
}

impl RuntimeCall {
    pub fn of(service: &Service) -> Option<Self> {
        match service {
            Service::CreateStream => Some(Self::CreateStream),
            Service::ParameterBuffer { .. } => Some(Self::ParameterBuffer),
            Service::Launch { .. } => Some(Self::Launch),
            _ => None,
        }
    }
}

pub trait LaunchLatency: Policy {
    /// The `N` of a call by `lanes` threads: if it could first issue in cycle `t`, it takes effect in `t + N + 1`.
    /// The warp sleeps in between.
    fn cycles(&mut self, call: RuntimeCall, lanes: usize) -> Cycle;
}

/// The form that GPGPU-Sim 4.2 has, in the order of its `-cdp_latency`.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct FiveEntry {
    create_stream: u32,
    parameter_buffer: u32,
    parameter_buffer_per_lane: u32,
    launch: u32,
    launch_per_lane: u32,
}

impl Default for FiveEntry {
    fn default() -> Self {
        Self {
            create_stream: 7200,
            parameter_buffer: 8000,
            parameter_buffer_per_lane: 100,
            launch: 12000,
            launch_per_lane: 1600,
        }
    }
}

/// The form that was published first, in which a parameter buffer costs the same for any number of lanes.
#[derive(Serialize, Deserialize)]
struct FourEntry {
    parameter_buffer: u32,
    create_stream: u32,
    launch: u32,
    launch_per_lane: u32,
}

impl Default for FourEntry {
    fn default() -> Self {
        Self { parameter_buffer: 1, create_stream: 7200, launch: 19320, launch_per_lane: 1680 }
    }
}

impl Policy for FiveEntry {
    fn checkpoint(&mut self, _: &mut State) {}
}

impl LaunchLatency for FiveEntry {
    fn cycles(&mut self, call: RuntimeCall, lanes: usize) -> Cycle {
        let (base, per_lane) = match call {
            RuntimeCall::CreateStream => (self.create_stream, 0),
            RuntimeCall::ParameterBuffer => (self.parameter_buffer, self.parameter_buffer_per_lane),
            RuntimeCall::Launch => (self.launch, self.launch_per_lane),
        };
        Cycle::from(base) + Cycle::from(per_lane) * lanes as Cycle
    }
}

pub fn built_in_latencies() -> Policies<dyn LaunchLatency, ()> {
    let mut policies = Policies::<dyn LaunchLatency, ()>::default();
    policies.register(
        "five_entry",
        "a base and a cost per lane, for launches and parameter buffers",
        |options: FiveEntry, ()| Ok(Box::new(options)),
    );
    policies.register(
        "four_entry",
        "a base for each call, and a cost per lane for launches",
        |options: FourEntry, ()| {
            let FourEntry { parameter_buffer, create_stream, launch, launch_per_lane } = options;
            Ok(Box::new(FiveEntry {
                create_stream,
                parameter_buffer,
                parameter_buffer_per_lane: 0,
                launch,
                launch_per_lane,
            }))
        },
    );
    policies.register("zero", "ideal: calls cost nothing", |_: NoOptions, ()| {
        Ok(Box::new(FiveEntry {
            create_stream: 0,
            parameter_buffer: 0,
            parameter_buffer_per_lane: 0,
            launch: 0,
            launch_per_lane: 0,
        }))
    });
    policies
}
