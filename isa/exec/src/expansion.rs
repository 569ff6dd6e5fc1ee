//! What a PTX instruction costs once `ptxas` has turned it into machine instructions.

use warpsim_model::{Descriptor, OpClass};
use warpsim_ptx::{Instruction, Type};

/// Changes the class of an instruction that runs on another unit than its name suggests, and gives one that becomes
/// several a pass for each.
pub(crate) fn expand(instruction: &Instruction, descriptor: &mut Descriptor) {
    use OpClass::*;
    let has = |modifier| instruction.has(modifier);
    let types: Vec<_> = instruction.types().collect();
    let is_wide_integer = types.first().is_some_and(|ty| ty.bits() == 64 && !ty.is_float());
    let is_approximate = has("approx") || has("full");
    let (class, passes) = match (instruction.name(), descriptor.class) {
        // A refinement of the special function unit's estimate, like a division.
        ("sqrt" | "rcp" | "rsqrt", _) if has("f64") && !(is_approximate && has("ftz")) => (F64Div, 1),
        ("sqrt" | "rcp", _) if !is_approximate => (F32Div, 1),
        ("div", F32Div) if is_approximate => (Special, 1),
        ("popc" | "clz" | "brev" | "bfind", _) => (Special, if has("b64") { 2 } else { 1 }),
        ("cvt", _) if types.iter().all(|ty| ty.is_float() && *ty != Type::F64) && types.first() != types.last() => {
            (F16, 1)
        }
        ("cvt" | "setp" | "abs" | "neg", _) if has("f64") => (F64Add, 1),
        ("cvt", _) if types.iter().any(|ty| ty.is_float()) => (Special, 1),
        ("mul" | "mad", IntMul | IntMad) if is_wide_integer => (IntMad, 3),
        ("mul" | "mad", class @ (IntMul | IntMad)) if has("wide") || has("hi") => (class, 2),
        (_, IntDiv) if is_wide_integer => (IntDiv, 3),
        // Registers are 32 bits wide.
        (_, class @ (Simple | IntAdd | IntMinMax)) if is_wide_integer && instruction.name() != "cvt" => (class, 2),
        _ => return,
    };
    (descriptor.class, descriptor.extra_passes) = (class, passes - 1);
}
