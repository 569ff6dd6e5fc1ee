use std::fmt;

/// In bytes. It covers a row of a large matrix, which is what a stencil without a check at its edge reads.
pub const MAX_TOLERATED_OVERRUN: u32 = 1 << 16;

/// Why a simulation cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    IllegalAddress,
    Misaligned,
    StackOverflow,
    /// An indirect branch or call to something that is not code.
    IllegalTarget,
    IllegalInstruction,
    Trap,
    Assertion,
    Deadlock,
    /// The program needs something that is not modelled.
    Unsupported,
    /// A policy broke its trait's contract.
    BrokenContract,
    /// The user has interrupted the run, or it has reached their limit.
    Stopped,
    /// One cannot be saved, or does not fit the run.
    Checkpoint,
}

/// Stops the simulation, with a message for the user. It is one pointer wide, so that hot paths return it cheaply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(Box<(FaultKind, String)>);

impl Fault {
    #[cold]
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    /// Blames the policy `name`, of a kind such as "scheduler", for `what` it did.
    #[cold]
    pub fn broken_contract(kind: &str, name: &str, what: impl fmt::Display) -> Self {
        Self::new(FaultKind::BrokenContract, format!("the {kind} `{name}` broke its contract: {what}"))
    }

    pub fn kind(&self) -> FaultKind {
        self.0.0
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl std::error::Error for Fault {}

/// The end of the message about an access that goes `bytes` out of bounds: how to tolerate it, if it is that small.
pub fn overrun_advice(bytes: u64) -> String {
    // Other threads mostly go a little further than the first that faults.
    const LEAST_ADVISED: u64 = 1024;
    match bytes.max(LEAST_ADVISED).checked_next_power_of_two().filter(|&bytes| bytes <= MAX_TOLERATED_OVERRUN.into()) {
        Some(bytes) => format!(" (`--set device.tolerated_overrun_bytes={bytes}` would let this one pass)"),
        None => String::new(),
    }
}
