//! Turns one function's names into registers, addresses and instruction numbers, and lays out its frame.

use std::ops::Range;
use std::sync::Arc;

use warpsim_model::{Map, NO_JOIN, Pc, RegisterName, WARP_SIZE};

use crate::image::{Item, ItemId};
use crate::limits::{MAX_FRAME_BYTES, MAX_PARAMETER_BYTES};
use crate::link::{Parsed, count_tokens};
use crate::shared::SharedLayout;
use crate::syntax::{self, Name, Statement, Variable};
use crate::{Error, Function, Image, Instruction, Literal, Operand, Program, Register, Source, Space, Span, Symbol};

/// The digits of the largest number that a register can have.
const MAX_DIGITS: usize = 20;

#[derive(Clone, Copy)]
enum Binding<'a> {
    Registers(&'a Variable),
    Symbol(Symbol),
    Label(Pc),
    Targets(&'a [Name<'a>]),
    CallHint,
}

#[derive(Default)]
struct Scope<'a> {
    names: Map<&'a str, Binding<'a>>,
    /// `%r<8>` by its prefix.
    numbered: Map<&'a str, &'a Variable>,
    /// The frame's size when the scope opened. Its variables are given back when it closes.
    frame_base: u64,
}

struct Resolver<'a> {
    image: &'a Image,
    function: ItemId,
    module: usize,
    source: &'a Arc<Source>,
    shared: &'a SharedLayout,
    addresses: &'a [u64],
    /// The kernel's so far. An operand that stands for many counts as them all.
    tokens: &'a mut usize,
    program: &'a mut Program,
    scopes: Vec<Scope<'a>>,
    /// Registers are numbered at their first use, by the start of their declaration and their number and element in it.
    used: Map<(u32, u64, u64), RegisterName>,
    /// The function's results that are registers.
    result_registers: Vec<Operand>,
    frame_top: u64,
    frame_bytes: u64,
    local_bytes: u64,
}

/// Appends the function, its instructions and its registers to `program`.
pub(crate) fn resolve(
    image: &Image,
    parsed: &Parsed<'_>,
    shared: &SharedLayout,
    addresses: &[u64],
    tokens: &mut usize,
    program: &mut Program,
) -> Result<(), Error> {
    let (module, definition) = (parsed.id.0, image.function(parsed.id));
    let source = &image.modules[module].source;
    let start = program.instructions.len() as Pc;
    let mut resolver = Resolver {
        image,
        function: parsed.id,
        module,
        source,
        shared,
        addresses,
        tokens,
        program,
        scopes: vec![Scope::default()],
        used: Map::default(),
        result_registers: Vec::new(),
        frame_top: 0,
        frame_bytes: 0,
        local_bytes: 0,
    };
    let results =
        definition.results.iter().map(|result| resolver.declare_in_frame(result)).collect::<Result<_, _>>()?;
    let parameters: Vec<_> = if definition.is_kernel {
        resolver.declare_kernel_parameters(&definition.parameters)?
    } else {
        definition.parameters.iter().map(|parameter| resolver.declare_in_frame(parameter)).collect::<Result<_, _>>()?
    };
    resolver.result_registers = definition.results.iter().filter_map(|result| resolver.own_register(result)).collect();
    let register_parameters =
        definition.parameters.iter().zip(&parameters).filter_map(|(parameter, range): (_, &Range<u32>)| {
            let Operand::Register { name, .. } = resolver.own_register(parameter)? else { return None };
            Some((range.clone(), name))
        });
    let register_parameters = register_parameters.collect();
    resolver.body(&parsed.statements)?;
    // Running off the end returns, so a last label always has an instruction.
    let end = definition.body.unwrap_or_default().span.end;
    resolver.push("ret".to_owned(), None, Vec::new(), Span { start: end - 1, end }, None)?;
    let (frame_bytes, local_bytes) = (resolver.frame_bytes.next_multiple_of(16) as u32, resolver.local_bytes as u32);
    program.functions.push(Function {
        name: definition.name.clone(),
        source: source.clone(),
        address: Image::function_address(parsed.id),
        code: start..program.instructions.len() as Pc,
        parameters,
        results,
        register_parameters,
        frame_bytes,
        local_bytes,
        rows: 0..0,
        predicates: 0..0,
        is_recursive: false,
    });
    Ok(())
}

/// The labels of each scope, in the order in which the scopes open. They are visible before they are written.
fn labels_by_scope<'a>(statements: &'a [Statement<'a>], mut pc: Pc) -> Vec<Vec<(Name<'a>, Binding<'a>)>> {
    let (mut scopes, mut open) = (Vec::new(), Vec::new());
    for statement in statements {
        let label = match statement {
            Statement::Label(name) => (*name, Binding::Label(pc)),
            Statement::BranchTargets(name, targets) => (*name, Binding::Targets(targets)),
            Statement::CallHint(name) => (*name, Binding::CallHint),
            other => {
                match other {
                    Statement::OpenScope => {
                        open.push(scopes.len());
                        scopes.push(Vec::new());
                    }
                    Statement::CloseScope => drop(open.pop()),
                    Statement::Instruction(_) => pc += 1,
                    _ => {}
                }
                continue;
            }
        };
        scopes[open[open.len() - 1]].push(label);
    }
    scopes
}

impl<'a> Resolver<'a> {
    fn body(&mut self, statements: &'a [Statement<'a>]) -> Result<(), Error> {
        let mut labels = labels_by_scope(statements, self.program.instructions.len() as Pc).into_iter();
        let files = &self.image.modules[self.module].files;
        let mut source_line = None;
        for statement in statements {
            match statement {
                Statement::OpenScope => {
                    self.scopes.push(Scope { frame_base: self.frame_top, ..Scope::default() });
                    for (name, binding) in labels.next().unwrap_or_default() {
                        self.bind(name.text, name.span, binding)?;
                    }
                }
                Statement::CloseScope => self.frame_top = self.scopes.pop().unwrap_or_default().frame_base,
                Statement::Declare(variable) => self.declare(variable)?,
                Statement::SourceLine { file, line } => {
                    source_line = files.get(file).map(|path| (path.clone(), *line));
                }
                Statement::Instruction(syntax::Instruction { span, guard, opcode, operands }) => {
                    let guard = guard.as_ref().map(|guard| self.operand(guard, *span)).transpose()?;
                    let (written, mut operands) = (operands, self.operands(operands, *span)?);
                    // Only these take an element's address. The others take the element.
                    if !opcode.starts_with("mov.") && !opcode.starts_with("cvta.") {
                        for (written, operand) in written.iter().zip(&mut operands) {
                            if matches!(written, syntax::Operand::Element(..)) {
                                *operand = Operand::Address(operand.clone().into(), 0);
                            }
                        }
                    }
                    self.push(opcode.clone(), guard, operands, *span, source_line.clone())?;
                }
                Statement::Label(_) | Statement::BranchTargets(..) | Statement::CallHint(_) => {}
            }
        }
        Ok(())
    }

    fn push(
        &mut self,
        opcode: String,
        guard: Option<Operand>,
        mut operands: Vec<Operand>,
        span: Span,
        source_line: Option<(Arc<str>, u64)>,
    ) -> Result<(), Error> {
        if matches!(opcode.as_str(), "ret" | "ret.uni") && !self.result_registers.is_empty() {
            count_tokens(self.image, self.function, self.result_registers.len(), self.tokens)?;
            operands.push(Operand::List(self.result_registers.clone()));
        }
        let function = self.program.functions.len();
        let instruction = Instruction { opcode, guard, operands, join: NO_JOIN, function, span, source_line };
        for register in instruction.read_with_guard() {
            self.program.registers[register as usize].is_read = true;
        }
        self.program.instructions.push(instruction);
        Ok(())
    }

    fn innermost(&mut self) -> &mut Scope<'a> {
        let last = self.scopes.len() - 1;
        &mut self.scopes[last]
    }

    fn bind(&mut self, name: &'a str, span: Span, binding: Binding<'a>) -> Result<(), Error> {
        match self.innermost().names.insert(name, binding) {
            Some(_) => Err(self.source.error(span, format_args!("`{name}` is declared twice"))),
            None => Ok(()),
        }
    }

    fn bind_symbol(&mut self, variable: &'a Variable, space: Space, address: u64) -> Result<Range<u32>, Error> {
        self.bind(&variable.name, variable.span, Binding::Symbol(variable.at(space, address)))?;
        Ok(address as u32..(address + variable.bytes) as u32)
    }

    fn declare(&mut self, variable: &'a Variable) -> Result<(), Error> {
        match variable.space {
            Space::Register if variable.numbered.is_some() => {
                if self.innermost().numbered.insert(&variable.name, variable).is_some() {
                    return Err(self
                        .source
                        .error(variable.span, format_args!("`{}` is declared twice", variable.name)));
                }
            }
            Space::Register => self.bind(&variable.name, variable.span, Binding::Registers(variable))?,
            Space::Shared => {
                _ = self.bind_symbol(variable, Space::Shared, self.shared.offset(self.module, variable))?
            }
            _ => _ = self.declare_in_frame(variable)?,
        }
        Ok(())
    }

    fn declare_in_frame(&mut self, variable: &'a Variable) -> Result<Range<u32>, Error> {
        // Calls copy arguments word by word.
        let offset = self.frame_top.next_multiple_of(variable.alignment.max(4));
        self.frame_top = offset + variable.bytes;
        self.frame_bytes = self.frame_bytes.max(self.frame_top);
        if variable.space == Space::Local {
            // Scopes that follow one another share their part of the frame.
            self.local_bytes = self.frame_bytes.min(self.local_bytes + variable.bytes);
        }
        if self.frame_bytes > MAX_FRAME_BYTES {
            let message = format!("a thread may have at most {MAX_FRAME_BYTES} bytes of local memory");
            return Err(self.source.error(variable.span, message));
        }
        if variable.space == Space::Register {
            self.bind(&variable.name, variable.span, Binding::Registers(variable))?;
            return Ok(offset as u32..self.frame_top as u32);
        }
        self.bind_symbol(variable, Space::Local, offset)
    }

    /// The register that a parameter or a result is, if it is one.
    fn own_register(&mut self, variable: &Variable) -> Option<Operand> {
        (variable.space == Space::Register).then(|| self.register(&variable.name, variable, 0, 0))
    }

    fn declare_kernel_parameters(&mut self, parameters: &'a [Variable]) -> Result<Vec<Range<u32>>, Error> {
        let mut end = 0u64;
        let place = |parameter: &'a Variable| {
            let offset = end.next_multiple_of(parameter.alignment);
            end = offset + parameter.bytes;
            if end > MAX_PARAMETER_BYTES {
                let message = format!("a kernel may have at most {MAX_PARAMETER_BYTES} bytes of parameters");
                return Err(self.source.error(parameter.span, message));
            }
            self.bind_symbol(parameter, Space::Parameter, offset)
        };
        parameters.iter().map(place).collect()
    }

    fn operands(&mut self, operands: &[syntax::Operand<'a>], span: Span) -> Result<Vec<Operand>, Error> {
        operands.iter().map(|operand| self.operand(operand, span)).collect()
    }

    /// `span` is that of the instruction.
    fn operand(&mut self, operand: &syntax::Operand<'a>, span: Span) -> Result<Operand, Error> {
        use syntax::Operand as Written;
        Ok(match operand {
            Written::Literal(literal) => Operand::Literal(*literal),
            Written::Element(name, index) => match self.name(*name)? {
                Operand::Symbol(symbol) => {
                    let offset = (*index as u64).wrapping_mul(symbol.element_bytes);
                    Operand::Symbol(Symbol { address: symbol.address.wrapping_add(offset), ..symbol })
                }
                _ => return Err(self.source.error(span, format_args!("`{}` is not an array", name.text))),
            },
            Written::Negative(inner) => match self.operand(inner, span)? {
                Operand::Literal(Literal::Integer(value)) => Operand::Literal(Literal::Integer(value.wrapping_neg())),
                inner => Operand::Negative(inner.into()),
            },
            Written::Vector(items) => Operand::Vector(self.operands(items, span)?),
            Written::Pair(items) => Operand::Pair(self.operands(items, span)?),
            Written::List(items) => Operand::List(self.operands(items, span)?),
            Written::Address(parts) => match parts.as_slice() {
                [Written::Name { name, negated: false, offset }] => Operand::Address(self.name(*name)?.into(), *offset),
                [Written::Literal(literal)] => Operand::Address(Operand::Literal(*literal).into(), 0),
                _ => Operand::Address(Operand::List(self.operands(parts, span)?).into(), 0),
            },
            Written::Name { name, negated, offset } => match (self.name(*name)?, *negated, *offset) {
                (operand, false, 0) => operand,
                (Operand::Symbol(symbol), false, _) => {
                    Operand::Symbol(Symbol { address: symbol.address.wrapping_add_signed(*offset), ..symbol })
                }
                (Operand::Register { name, .. }, true, 0) if self.program.registers[name as usize].is_predicate() => {
                    Operand::Register { name, negated: true }
                }
                _ => return Err(self.source.error(span, format_args!("`{}` takes no `!` or offset here", name.text))),
            },
        })
    }

    /// What a name means in the function, and its number if it is one of a run of registers.
    fn look_up(&self, name: &str) -> Option<(Binding<'a>, u64)> {
        let digits = name.bytes().rev().take(MAX_DIGITS).take_while(u8::is_ascii_digit).count();
        self.scopes.iter().rev().find_map(|scope| {
            scope.names.get(name).map(|&binding| (binding, 0)).or_else(|| {
                (name.len() - digits..name.len()).find_map(|cut| {
                    let (variable, number) = (scope.numbered.get(&name[..cut])?, name[cut..].parse().ok()?);
                    (Some(number) < variable.numbered).then_some((Binding::Registers(variable), number))
                })
            })
        })
    }

    fn name(&mut self, name: Name<'a>) -> Result<Operand, Error> {
        if let Some((text, selector)) = name.text.split_once('.')
            && let Some((Binding::Registers(variable), number)) = self.look_up(text)
        {
            if variable.width == 1 {
                return Ok(Operand::Selected(self.register(text, variable, number, 0).into(), selector.to_owned()));
            }
            let element = ["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|other| *other == selector);
            let element = element.map(|index| index as u64 % 4).filter(|&element| element < variable.width);
            let missing = || self.source.error(name.span, format_args!("`{text}` has no element `{selector}`"));
            return Ok(self.register(text, variable, number, element.ok_or_else(missing)?));
        }
        Ok(match self.look_up(name.text) {
            Some((Binding::Registers(variable), number)) if variable.width > 1 => Operand::Vector(
                (0..variable.width).map(|element| self.register(name.text, variable, number, element)).collect(),
            ),
            Some((Binding::Registers(variable), number)) => self.register(name.text, variable, number, 0),
            Some((Binding::Symbol(symbol), _)) => Operand::Symbol(symbol),
            Some((Binding::Label(pc), _)) => Operand::Label(pc),
            Some((Binding::CallHint, _)) => Operand::CallHint,
            Some((Binding::Targets(labels), _)) => {
                count_tokens(self.image, self.function, labels.len(), self.tokens)?;
                let target = |label: &Name<'a>| match self.look_up(label.text) {
                    Some((Binding::Label(pc), _)) => Ok(pc),
                    _ => Err(self.source.error(label.span, format_args!("`{}` is not a label", label.text))),
                };
                Operand::Targets(labels.iter().map(target).collect::<Result<_, _>>()?)
            }
            None => self.outer_name(name)?,
        })
    }

    fn register(&mut self, text: &str, variable: &Variable, number: u64, element: u64) -> Operand {
        let registers = &mut self.program.registers;
        let name = *self.used.entry((variable.span.start, number, element)).or_insert_with(|| {
            let digits = text.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty());
            let number = digits.and_then(|digits| digits.parse().ok()).unwrap_or(0);
            registers.push(Register { bits: variable.element.bits(), slot: 0, number, is_read: false });
            registers.len() as RegisterName - 1
        });
        Operand::Register { name, negated: false }
    }

    fn outer_name(&self, name: Name<'a>) -> Result<Operand, Error> {
        let error = |what| self.source.error(name.span, format_args!("`{}` is {what}", name.text));
        Ok(match self.image.find(self.module, name.text) {
            Some(Item::Function(id)) if self.image.function(id).body.is_none() => Operand::Extern(name.text.to_owned()),
            Some(Item::Function(id)) => Operand::Function(Image::function_address(id)),
            Some(Item::Variable(id)) => {
                let variable = self.image.variable(id);
                let address = match variable.space {
                    Space::Shared => Some(self.shared.offset(id.0, variable)),
                    _ => self.image.variable_address(id, self.addresses),
                };
                let address = address.ok_or_else(|| error("declared, but no module defines it"))?;
                Operand::Symbol(variable.at(variable.space, address))
            }
            None if name.text == "_" => Operand::Sink,
            None if name.text == "WARP_SZ" => Operand::Literal(Literal::Integer(WARP_SIZE as i64)),
            None if name.text.starts_with('%') => Operand::Special(name.text.to_owned()),
            None => return Err(error("not declared")),
        })
    }
}
