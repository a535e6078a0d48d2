//! From scheduled routines to machine code, by Cranelift.

use super::graph::{Kind, Node, Width};
use super::memory::{Base, Place, Raw};
use super::pages::Pages;
use crate::word::{Word, float};
use cranelift_codegen::Context;
use cranelift_codegen::ir::types::{F64, I8, I64};
use cranelift_codegen::ir::{AbiParam, Block, InstBuilder, MemFlagsData, Signature, Value};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use std::error::Error;
use std::ops::{Deref, DerefMut};
use tickweir_schema::Symbols;

/// Beyond this many operations, registers are allocated quickly rather than well.
const LARGE: usize = 3_000;
const CACHE_LINE: usize = 64;

/// Takes the frame, a record, the first bytes, the second or the target, a word and the symbols.
pub(super) type Function =
    unsafe extern "C" fn(*mut Raw, *mut Raw, *const u8, *const u8, Word, &Symbols) -> Word;

/// Compiled routines. They hold no address of any state, so engines can share them.
pub(super) struct Code {
    pub functions: Vec<Function>,
    _pages: Pages,
}

impl Code {
    pub fn compile(routines: &[Vec<Node>]) -> Result<Self, Box<dyn Error>> {
        let is_large = routines.iter().map(Vec::len).sum::<usize>() > LARGE;
        // The graph has already folded constants and shared common parts.
        let flags = [
            ("opt_level", "none"),
            ("regalloc_algorithm", if is_large { "single_pass" } else { "backtracking" }),
            ("enable_verifier", "false"),
            ("unwind_info", "false"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
        ];
        let mut settings = settings::builder();
        flags.into_iter().try_for_each(|(name, value)| settings.set(name, value))?;
        let isa = cranelift_native::builder()?.finish(Flags::new(settings))?;
        let (mut context, mut scratch) = (Context::new(), FunctionBuilderContext::new());
        let (mut bytes, mut starts) = (Vec::new(), Vec::new());
        for steps in routines {
            context.clear();
            context.func.signature = signature(isa.default_call_conv(), 6);
            let builder = FunctionBuilder::new(&mut context.func, &mut scratch);
            Builder::new(builder).translate(steps).finalize(isa.frontend_config());
            let code =
                context.compile(&*isa, &mut Default::default()).map_err(|error| error.inner)?;
            assert!(code.buffer.relocs().is_empty(), "every call is to a constant address");
            bytes.resize(bytes.len().next_multiple_of(CACHE_LINE), 0);
            starts.push(bytes.len());
            bytes.extend(code.code_buffer());
        }
        let pages = Pages::new(&bytes)?;
        // SAFETY: each was compiled with the C convention, for six words and a result.
        let function =
            |start| unsafe { std::mem::transmute::<*const u8, Function>(pages.address(start)) };
        Ok(Self { functions: starts.into_iter().map(function).collect(), _pages: pages })
    }
}

fn signature(convention: CallConv, words: usize) -> Signature {
    let word = AbiParam::new(I64);
    Signature { params: vec![word; words], returns: vec![word], call_conv: convention }
}

/// A constant is made again wherever it is used, so that it holds no register meanwhile.
#[derive(Clone, Copy)]
pub(super) enum Operand {
    Constant(Word),
    Value(Value),
}

pub(super) struct Builder<'a> {
    function: FunctionBuilder<'a>,
    parameters: Vec<Value>,
    /// Where each open branch rejoins.
    joins: Vec<Block>,
}

impl<'a> Deref for Builder<'a> {
    type Target = FunctionBuilder<'a>;

    fn deref(&self) -> &Self::Target {
        &self.function
    }
}

impl DerefMut for Builder<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.function
    }
}

impl<'a> Builder<'a> {
    fn new(mut function: FunctionBuilder<'a>) -> Self {
        let entry = function.create_block();
        function.append_block_params_for_function_params(entry);
        function.switch_to_block(entry);
        Self { parameters: function.block_params(entry).to_vec(), function, joins: Vec::new() }
    }

    fn translate(mut self, steps: &[Node]) -> FunctionBuilder<'a> {
        let mut results: Vec<Operand> = Vec::with_capacity(steps.len());
        for Node { kind, args, .. } in steps {
            let args: Vec<_> = args.iter().map(|arg| results[arg.0 as usize]).collect();
            results.push(match *kind {
                Kind::Constant(word) => Operand::Constant(word),
                kind => self.step(kind, &args).map_or(Operand::Constant(0), Operand::Value),
            });
        }
        self.seal_all_blocks();
        self.function
    }

    fn step(&mut self, kind: Kind, args: &[Operand]) -> Option<Value> {
        match kind {
            Kind::Word => return Some(self.parameters[4]),
            Kind::Symbols => return Some(self.parameters[5]),
            Kind::Address(place, _) => {
                let (base, offset) = self.locate(place);
                return Some(self.ins().iadd_imm_s(base, i64::from(offset)));
            }
            Kind::Load(place, width) => return Some(self.load(place, width)),
            Kind::Operate(op) => return Some(op.lower(self, args)),
            Kind::Call(address) => return Some(self.call(address, args)),
            Kind::Store(place, width) => self.store(place, width, args[0]),
            Kind::If => {
                let (condition, body, join) =
                    (self.flag(args[0]), self.create_block(), self.create_block());
                self.ins().brif(condition, body, &[], join, &[]);
                self.switch_to_block(body);
                self.joins.push(join);
            }
            Kind::EndIf => {
                let join = self.joins.pop()?;
                self.ins().jump(join, &[]);
                self.switch_to_block(join);
            }
            Kind::Return => {
                let result = self.int(args[0]);
                self.ins().return_(&[result]);
            }
            Kind::Constant(_) | Kind::Variable | Kind::Bind => unreachable!("it needs no code"),
        }
        None
    }

    fn locate(&self, Place { base, offset }: Place) -> (Value, i32) {
        let parameter = (base as usize).min(Base::Second as usize);
        (self.parameters[parameter], offset.try_into().expect("the limits keep offsets small"))
    }

    fn load(&mut self, place: Place, width: Width) -> Value {
        let ((base, offset), flags) = (self.locate(place), MemFlagsData::new().with_notrap());
        match width {
            Width::U8 => self.ins().uload8(I64, flags, base, offset),
            Width::I8 => self.ins().sload8(I64, flags, base, offset),
            Width::U32 => self.ins().uload32(flags, base, offset),
            Width::I32 => self.ins().sload32(flags, base, offset),
            Width::Int => self.ins().load(I64, flags, base, offset),
            Width::Float => self.ins().load(F64, flags, base, offset),
        }
    }

    fn store(&mut self, place: Place, width: Width, value: Operand) {
        let ((base, offset), flags) = (self.locate(place), MemFlagsData::new().with_notrap());
        let value = match value {
            Operand::Value(value) if self.func.dfg.value_type(value) == F64 => value,
            _ => self.int(value),
        };
        match width.bytes() {
            1 => self.ins().istore8(flags, value, base, offset),
            4 => self.ins().istore32(flags, value, base, offset),
            _ => self.ins().store(flags, value, base, offset),
        };
    }

    fn call(&mut self, address: usize, args: &[Operand]) -> Value {
        let args: Vec<_> = args.iter().map(|&arg| self.int(arg)).collect();
        let signature = signature(self.func.signature.call_conv, args.len());
        let (signature, callee) =
            (self.import_signature(signature), self.int(Operand::Constant(address as Word)));
        let call = self.ins().call_indirect(signature, callee, &args);
        self.inst_results(call)[0]
    }

    pub fn is_flag(&self, operand: Operand) -> bool {
        matches!(operand, Operand::Value(value) if self.func.dfg.value_type(value) == I8)
    }

    /// A condition: a comparison as it is, so that it stays in the processor's flags.
    pub fn flag(&mut self, operand: Operand) -> Value {
        match operand {
            Operand::Value(value) if self.is_flag(operand) => value,
            _ => self.int(operand),
        }
    }

    pub fn int(&mut self, operand: Operand) -> Value {
        match operand {
            Operand::Constant(word) => self.ins().iconst(I64, word),
            Operand::Value(value) => match self.func.dfg.value_type(value) {
                I8 => self.ins().uextend(I64, value),
                F64 => self.ins().bitcast(I64, MemFlagsData::new(), value),
                _ => value,
            },
        }
    }

    pub fn float(&mut self, operand: Operand) -> Value {
        match operand {
            Operand::Constant(word) => self.ins().f64const(float(word)),
            Operand::Value(value) if self.func.dfg.value_type(value) == F64 => value,
            _ => {
                let bits = self.int(operand);
                self.ins().bitcast(F64, MemFlagsData::new(), bits)
            }
        }
    }
}
