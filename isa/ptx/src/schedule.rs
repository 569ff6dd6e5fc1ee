//! Orders a basic block as an assembler does: loads go ahead of the arithmetic that waits for earlier loads.

use std::collections::{BTreeSet, VecDeque};

use warpsim_model::RegisterName;

use crate::{Instruction, Operand, Program, Space};

/// The 32-bit registers that a thread keeps loads in flight for. It is what `ptxas` typically spends on a loop.
const LOADED_ROWS: u32 = 16;
/// How many instructions a load can pass.
const REACH: usize = 96;

const ARITHMETIC: &str = "abs add and bfe bfi brev clz copysign cos cvt cvta div ex2 fma lg2 lop3 mad mad24 max min \
    mov mul mul24 neg not or popc prmt rcp rem rsqrt selp set setp shf shl shr sin sqrt sub tanh xor";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It reads nothing that can change, and writes only registers.
    Pure,
    /// A load that no store can affect.
    ReadOnly,
    /// With no space, the address is generic.
    Load(Option<Space>),
    Store(Option<Space>),
    /// Nothing moves past it.
    Fixed,
}

impl Kind {
    fn of(instruction: &Instruction) -> Self {
        let has = |modifiers: &[&str]| modifiers.iter().any(|modifier| instruction.has(modifier));
        let is_timer = |operand: &Operand| matches!(operand, Operand::Special(name) if !name.contains("id"));
        let space = instruction.modifiers().find_map(Space::parse);
        match (instruction.name(), space) {
            _ if has(&["cc", "volatile", "cv", "relaxed", "acquire", "release", "mmio"]) => Self::Fixed,
            _ if instruction.operands.iter().any(is_timer) => Self::Fixed,
            ("ld", Some(Space::Parameter)) if instruction.function == 0 && reads_kernel_parameter(instruction) => {
                Self::Pure
            }
            (_, Some(Space::Parameter)) => Self::Fixed,
            ("ld", _) if has(&["nc", "const"]) => Self::ReadOnly,
            ("ld", _) => Self::Load(space),
            ("st", _) => Self::Store(space),
            (name, _) if ARITHMETIC.split_whitespace().any(|other| other == name) => Self::Pure,
            _ => Self::Fixed,
        }
    }

    fn may_pass(self, earlier: Self) -> bool {
        match (self, earlier) {
            (Self::Store(one), Self::Load(other) | Self::Store(other)) | (Self::Load(one), Self::Store(other)) => {
                one.zip(other).is_some_and(|(one, other)| one != other)
            }
            _ => true,
        }
    }
}

fn reads_kernel_parameter(instruction: &Instruction) -> bool {
    let mut leaves = instruction.operands.iter().flat_map(Operand::leaves);
    leaves.any(|leaf| matches!(leaf, Operand::Symbol(symbol) if symbol.space == Space::Parameter))
}

struct Item {
    instruction: Instruction,
    kind: Kind,
    written: Vec<RegisterName>,
    read: Vec<RegisterName>,
}

/// The loads that are in flight, and the instructions that are held back because they would wait.
#[derive(Default)]
struct Batch {
    loaded_rows: u32,
    held: Vec<Item>,
    /// What those loads and instructions write, and what the instructions read.
    unready: BTreeSet<RegisterName>,
    needed: BTreeSet<RegisterName>,
}

impl Batch {
    fn must_hold(&self, item: &Item) -> bool {
        item.read.iter().chain(&item.written).any(|name| self.unready.contains(name))
            || item.written.iter().any(|name| self.needed.contains(name))
            || !self.held.iter().all(|earlier| item.kind.may_pass(earlier.kind))
    }
}

/// Reorders the program's last function. `leaders` are the starts of its basic blocks, and then its end.
pub(crate) fn hoist_loads(program: &mut Program, leaders: &[usize]) {
    let mut rest = program.instructions.split_off(leaders[0]).into_iter();
    for bounds in leaders.windows(2) {
        let item = |instruction: Instruction| Item {
            kind: Kind::of(&instruction),
            written: instruction.written(),
            read: instruction.read_with_guard(),
            instruction,
        };
        schedule(rest.by_ref().take(bounds[1] - bounds[0]).map(item).collect(), program);
    }
}

fn schedule(mut queue: VecDeque<Item>, program: &mut Program) {
    while !queue.is_empty() {
        let mut batch = Batch::default();
        while batch.loaded_rows < LOADED_ROWS && batch.held.len() < REACH {
            let Some(item) = queue.pop_front_if(|item| item.kind != Kind::Fixed || batch.held.is_empty()) else {
                break;
            };
            if item.kind != Kind::Fixed && batch.must_hold(&item) {
                batch.unready.extend(&item.written);
                batch.needed.extend(&item.read);
                batch.held.push(item);
                continue;
            }
            if matches!(item.kind, Kind::Load(_) | Kind::ReadOnly) {
                batch.loaded_rows +=
                    item.written.iter().map(|&name| program.registers[name as usize].rows()).sum::<u32>();
                batch.unready.extend(&item.written);
            }
            program.instructions.push(item.instruction);
        }
        batch.held.into_iter().rev().for_each(|item| queue.push_front(item));
    }
}
