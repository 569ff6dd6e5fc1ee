//! Programs that cannot race. A thread writes only its own words, reads another's only between two barriers or in a
//! later launch of the stream, and shares with all others only counters whose updates commute.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// Each thread has so many registers, and so many words of its own in each space.
pub const REGISTERS: usize = 6;
pub const OWN_WORDS: u32 = 4;
/// A launch's output has each thread's own words, then its word for exchanges, then three for its results.
pub const OUTPUT_WORDS: u32 = 8;
pub const TABLE_WORDS: u32 = 1024;
/// For each [`Combine`].
pub const COUNTERS: u32 = 16;

pub type Register = usize;

#[derive(Clone, Debug)]
pub struct Program {
    pub launches: Vec<Launch>,
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub stream: u32,
    pub blocks: u32,
    pub threads: u32,
    pub steps: Vec<Step>,
    /// What follows the last collective. Only here can threads exit early.
    pub tail: Vec<Statement>,
}

/// What all threads of a block do together.
#[derive(Clone, Debug)]
pub enum Step {
    Each(Statement),
    /// Each thread gets the value of the thread `distance` further on, through memory.
    Exchange {
        to: Register,
        from: Register,
        distance: u32,
        is_global: bool,
    },
    Shuffle {
        to: Register,
        from: Register,
        lane: Register,
    },
    Ballot(Register, Test),
    /// `bar.red.popc`.
    Count(Register, Test),
    Repeat(u32, Vec<Step>),
}

/// What one thread does, whatever the others do.
#[derive(Clone, Debug)]
pub enum Statement {
    Compute(Operation, Register, Register, Value),
    /// A computation under a predicate.
    Guarded(Test, Operation, Register, Register, Value),
    If(Test, Vec<Statement>, Vec<Statement>),
    /// Runs the register's low two bits plus one times, or until the test holds after a round.
    Loop(Register, Vec<Statement>, Option<Test>),
    /// Loads any word of the launch's input, with a modifier such as `.nc`.
    Gather {
        to: Register,
        index: Register,
        modifier: &'static str,
    },
    Load(Register, Own),
    Store(Own, Register),
    /// An atomic addition to the thread's own word, whose old value it gets.
    FetchAdd {
        to: Register,
        is_global: bool,
        index: Register,
        value: Register,
    },
    /// Updates one of the counters of the whole GPU, or of the block.
    Combine {
        how: Combine,
        is_global: bool,
        index: Register,
        value: Register,
    },
    /// Calls a function that recurses to a depth of the register's low two bits.
    Recurse(Register),
    /// An instruction that changes nothing but the timing.
    Pause(&'static str),
    ExitIf(Test),
}

#[derive(Clone, Copy, Debug)]
pub enum Value {
    Register(Register),
    Literal(u32),
}

/// Whether a register has the bit.
#[derive(Clone, Copy, Debug)]
pub struct Test(pub Register, pub u32);

/// An aligned piece of a thread's own words, which a register picks.
#[derive(Clone, Copy, Debug)]
pub struct Own {
    pub space: Space,
    pub is_generic: bool,
    pub bytes: u32,
    pub index: Register,
}

#[derive(Clone, Copy, Debug)]
pub enum Space {
    Global,
    Shared,
    Local,
}

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    MultiplyHigh,
    Xor,
    Minimum,
    ShiftRight,
    Remainder,
    Move,
    /// The product of the low 12 bits of each, which is exact, by way of `f32` or `f64`.
    Float,
    Double,
}

#[derive(Clone, Copy, Debug)]
pub enum Combine {
    Add,
    Xor,
    Maximum,
}

impl Program {
    /// The launch whose output a launch reads: the one before it in its stream.
    pub fn predecessor(&self, launch: usize) -> Option<usize> {
        self.launches[..launch].iter().rposition(|earlier| earlier.stream == self.launches[launch].stream)
    }

    pub fn input_words(&self, launch: usize) -> u32 {
        let earlier = self.predecessor(launch).map(|earlier| &self.launches[earlier]);
        earlier.map_or(TABLE_WORDS, |earlier| earlier.blocks * earlier.threads * OUTPUT_WORDS)
    }
}

fn register() -> std::ops::Range<Register> {
    0..REGISTERS
}

fn test() -> impl Strategy<Value = Test> {
    (register(), 0..8u32).prop_map(|(register, bit)| Test(register, bit))
}

fn computation() -> impl Strategy<Value = (Operation, Register, Register, Value)> {
    use Operation::*;
    let operations = [Add, Subtract, Multiply, MultiplyHigh, Xor, Minimum, ShiftRight, Remainder, Move, Float, Double];
    let literal = prop_oneof![0..8u32, any::<u32>()].prop_map(Value::Literal);
    (select(operations.to_vec()), register(), register(), prop_oneof![register().prop_map(Value::Register), literal])
}

fn own() -> impl Strategy<Value = Own> {
    (select(&[Space::Global, Space::Shared, Space::Local]), any::<bool>(), select(&[4, 1, 2, 8, 16]), register())
        .prop_map(|(space, is_generic, bytes, index)| Own { space, is_generic, bytes, index })
}

fn statement(may_exit: bool) -> impl Strategy<Value = Statement> {
    use Statement::*;
    let modifiers = select(&[".global", ".global.nc", ".global.cg", ".volatile.global", ".acquire.gpu.global", ""]);
    let combinations = select(&[self::Combine::Add, self::Combine::Xor, self::Combine::Maximum]);
    let simple = prop_oneof![
        6 => computation().prop_map(|(operation, to, a, b)| Compute(operation, to, a, b)),
        1 => (test(), computation()).prop_map(|(test, (operation, to, a, b))| Guarded(test, operation, to, a, b)),
        3 => (register(), register(), modifiers).prop_map(|(to, index, modifier)| Gather { to, index, modifier }),
        3 => (register(), own()).prop_map(|(to, own)| Load(to, own)),
        3 => (own(), register()).prop_map(|(own, from)| Store(own, from)),
        1 => (register(), any::<bool>(), register(), register())
            .prop_map(|(to, is_global, index, value)| FetchAdd { to, is_global, index, value }),
        2 => (combinations, any::<bool>(), register(), register())
            .prop_map(|(how, is_global, index, value)| Combine { how, is_global, index, value }),
        1 => register().prop_map(Recurse),
        1 => select(&["membar.cta", "membar.gl", "nanosleep.u32 50"]).prop_map(Pause),
        1 => test().prop_map(move |test| if may_exit { ExitIf(test) } else { If(test, vec![], vec![]) }),
    ];
    simple.prop_recursive(3, 16, 4, |inner| {
        let block = || vec(inner.clone(), 0..4);
        prop_oneof![
            2 => (test(), block(), block()).prop_map(|(test, yes, no)| If(test, yes, no)),
            1 => (register(), block(), prop::option::of(test()))
                .prop_map(|(count, body, stop)| Loop(count, body, stop)),
        ]
    })
}

fn step() -> impl Strategy<Value = Step> {
    let simple = prop_oneof![
        8 => statement(false).prop_map(Step::Each),
        2 => (register(), register(), 1..100u32, any::<bool>())
            .prop_map(|(to, from, distance, is_global)| Step::Exchange { to, from, distance, is_global }),
        2 => (register(), register(), register()).prop_map(|(to, from, lane)| Step::Shuffle { to, from, lane }),
        1 => (register(), test()).prop_map(|(to, test)| Step::Ballot(to, test)),
        1 => (register(), test()).prop_map(|(to, test)| Step::Count(to, test)),
    ]
    .boxed();
    let repeated = (1..4u32, vec(simple.clone(), 1..4)).prop_map(|(count, body)| Step::Repeat(count, body));
    prop_oneof![8 => simple, 1 => repeated]
}

pub fn program() -> impl Strategy<Value = Program> {
    let threads = prop_oneof![1..=130u32, select(&[32, 64, 128])];
    let launch = (0..3u32, 1..=6u32, threads, vec(step(), 0..10), vec(statement(true), 0..3))
        .prop_map(|(stream, blocks, threads, steps, tail)| Launch { stream, blocks, threads, steps, tail });
    vec(launch, 1..=4).prop_map(|launches| Program { launches })
}
