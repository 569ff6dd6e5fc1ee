//! Conditional nodes. A condition is a word of device memory, whose address is its handle. The node holds its queue,
//! while the body that it has chosen runs in branches of its own.

use std::rc::Rc;

use warpsim_device_memory::Residence;
use warpsim_model::StreamId;

use super::executables::{Step, operations};
use super::waits::Chore;
use super::{Context, INVALID_VALUE, Refusal, Served, require, unsupported};
use crate::protocol::{Conditional, Operation};

/// `cudaGraphConditionalNodeType`.
const IF: u64 = 0;
const WHILE: u64 = 1;
const SWITCH: u64 = 2;

const MAX_BODIES: u64 = 1 << 16;

/// Device code stores a whole register.
const CONDITION_BYTES: u64 = 8;

pub(super) struct Condition {
    /// The value with which every launch starts, if there is one.
    default: Option<u32>,
    /// Its node's branches are numbered from here, apart from those of every other graph in the stream.
    first_branch: usize,
    /// Empty until a node uses it.
    pub(super) bodies: Vec<u64>,
}

/// A conditional node of an executable graph.
#[derive(Clone)]
pub(super) struct Choice {
    node: Conditional,
    pub(super) bodies: Rc<Vec<Vec<Step>>>,
}

/// What happens when a queue gets to a conditional node, or a branch to the end of its body.
pub(super) struct Decision {
    choice: Choice,
    /// The queue that the node holds, and the stream of which that is a branch.
    queue: StreamId,
    stream: StreamId,
}

impl Context<'_> {
    pub(super) fn condition(&mut self, handle: u64) -> Served<&mut Condition> {
        self.made.conditions.get_mut(&handle).ok_or(INVALID_VALUE)
    }

    pub(super) fn create_condition(&mut self, graph: u64, value: u32, flags: u64) -> Served {
        self.graph(graph).and(require(flags <= 1))?;
        let address = self.gpu.memory_mut().allocate(CONDITION_BYTES, Residence::Device)?;
        let (default, first_branch) = ((flags == 1).then_some(value), (self.made.conditions.len() + 1) << 32);
        self.made.conditions.insert(address, Condition { default, first_branch, bodies: Vec::new() });
        self.own(address, 0)
    }

    pub(super) fn create_bodies(&mut self, graph: u64, node: Conditional) -> Served<()> {
        require(matches!((node.kind, node.bodies), (IF, 1 | 2) | (WHILE, 1) | (SWITCH, 1..)))?;
        require(self.condition(node.condition)?.bodies.is_empty())?;
        if node.bodies > MAX_BODIES {
            return Err(unsupported(format!("a switch node has more than {MAX_BODIES} graphs, which is the limit")));
        }
        let depth = self.graph(graph)?.depth + 1;
        let bodies = (0..node.bodies).map(|_| self.create_graph(depth)).collect::<Served<_>>()?;
        self.condition(node.condition)?.bodies = bodies;
        Ok(())
    }

    pub(super) fn take_bodies(&mut self, condition: u64) -> Vec<u64> {
        self.condition(condition).map(|condition| std::mem::take(&mut condition.bodies)).unwrap_or_default()
    }

    pub(super) fn prepare_choice(&mut self, node: Conditional) -> Served<Choice> {
        let graphs = self.condition(node.condition)?.bodies.clone();
        let bodies: Vec<_> = graphs.into_iter().map(|graph| self.steps_of(graph)).collect::<Served<_>>()?;
        let is_forbidden = |operation| {
            use Operation::{Allocate, Free, Host, RecordEvent, WaitEvent};
            matches!(operation, Host(_) | WaitEvent(_) | RecordEvent(_) | Allocate(_) | Free(_))
        };
        if bodies.iter().flat_map(|body| operations(body)).any(is_forbidden) {
            let why = "a graph was refused: a conditional node's body cannot have host, event or memory nodes";
            return Err(Refusal::Warned(1, why.to_owned()));
        }
        Ok(Choice { node, bodies: Rc::new(bodies) })
    }

    /// Gives conditions the values with which a launch starts.
    pub(super) fn queue_defaults(&mut self, steps: &[Step], stream: StreamId) -> Served<()> {
        for operation in operations(steps) {
            if let Operation::Conditional(node) = operation
                && let Some(value) = self.condition(node.condition)?.default
            {
                self.gpu.fill_pattern(stream, node.condition, value.to_le_bytes(), 4)?;
            }
        }
        Ok(())
    }

    pub(super) fn queue_choice(&mut self, choice: &Choice, queue: StreamId, stream: StreamId) -> Served<()> {
        self.queue_chore(queue, Chore::Decide(Decision { choice: choice.clone(), queue, stream }))
    }

    /// `held` is the node's queue at first, and its body's branch after that.
    pub(super) fn decide(&mut self, held: StreamId, decision: Decision) -> Served<()> {
        let (Choice { node, bodies }, has_run) = (&decision.choice, held != decision.queue);
        let mut value = [0; 4];
        self.gpu.read(node.condition, &mut value)?;
        let value = u32::from_le_bytes(value) as usize;
        let chosen = bodies.get(if node.kind == SWITCH { value } else { usize::from(value == 0) });
        if has_run {
            self.gpu.release(held);
        }
        let Some(body) = chosen.filter(|_| node.kind == WHILE || !has_run) else {
            self.gpu.release(decision.queue);
            return Ok(());
        };
        let mut branches = self.condition(node.condition)?.first_branch;
        let branch = self.gpu.branch(decision.stream, branches);
        self.queue_steps(body, branch, decision.stream, &mut branches)?;
        self.queue_chore(branch, Chore::Decide(decision))
    }
}
