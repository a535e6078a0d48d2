//! The primitive operations: what each gives, and the instructions that compute it.

use super::native::{Builder, Operand};
use crate::word::{NAN, NULL, Word, float, word};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, Value, types};

/// None of these knows of nulls, except that a checked one gives null if it overflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Add,
    Subtract,
    CheckedAdd,
    CheckedSubtract,
    CheckedMultiply,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Equal,
    Unequal,
    Less,
    LessOrEqual,
    ToFloat,
    FloatAdd,
    FloatSubtract,
    FloatMultiply,
    FloatDivide,
    FloatAbs,
    FloatSqrt,
    FloatEqual,
    FloatLess,
    FloatLessOrEqual,
    EitherIsNan,
    NeitherIsNan,
    /// The second operand unless the first is 0, or else the third. It takes no branch.
    Select,
    /// The first operand, a float, unless the second is not 0. That takes a branch.
    NanIf,
}

impl Op {
    #[inline(always)]
    pub(super) fn evaluate(self, [a, b, c]: [Word; 3]) -> Word {
        let (x, y) = (float(a), float(b));
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::CheckedAdd => a.checked_add(b).unwrap_or(NULL),
            Self::CheckedSubtract => a.checked_sub(b).unwrap_or(NULL),
            Self::CheckedMultiply => a.checked_mul(b).unwrap_or(NULL),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::ShiftLeft => a << b,
            Self::ShiftRight => a >> b,
            Self::Equal => (a == b).into(),
            Self::Unequal => (a != b).into(),
            Self::Less => (a < b).into(),
            Self::LessOrEqual => (a <= b).into(),
            Self::ToFloat => word(a as f64),
            Self::FloatAdd => word(x + y),
            Self::FloatSubtract => word(x - y),
            Self::FloatMultiply => word(x * y),
            Self::FloatDivide => word(x / y),
            Self::FloatAbs => word(x.abs()),
            Self::FloatSqrt => word(x.sqrt()),
            Self::FloatEqual => (x == y).into(),
            Self::FloatLess => (x < y).into(),
            Self::FloatLessOrEqual => (x <= y).into(),
            Self::EitherIsNan => (x.is_nan() | y.is_nan()).into(),
            Self::NeitherIsNan => (!x.is_nan() & !y.is_nan()).into(),
            Self::Select => std::hint::select_unpredictable(a != 0, b, c),
            Self::NanIf => [a, NAN][usize::from(b != 0)],
        }
    }

    pub(super) fn lower(self, b: &mut Builder, args: &[Operand]) -> Value {
        macro_rules! binary {
            ($read:ident, $instruction:ident $(, $condition:expr)?) => {{
                let (x, y) = (b.$read(args[0]), b.$read(args[1]));
                b.ins().$instruction($($condition,)? x, y)
            }};
        }
        macro_rules! unary {
            ($read:ident, $instruction:ident $(, $type:expr)?) => {{
                let x = b.$read(args[0]);
                b.ins().$instruction($($type,)? x)
            }};
        }
        macro_rules! checked {
            ($instruction:ident) => {{
                let (result, overflows) = binary!(int, $instruction);
                let null = b.int(Operand::Constant(NULL));
                b.ins().select(overflows, null, result)
            }};
        }
        let are_flags = args.iter().all(|&arg| b.is_flag(arg));
        match self {
            Self::Add => binary!(int, iadd),
            Self::Subtract => binary!(int, isub),
            Self::CheckedAdd => checked!(sadd_overflow),
            Self::CheckedSubtract => checked!(ssub_overflow),
            Self::CheckedMultiply => checked!(smul_overflow),
            Self::And if are_flags => binary!(flag, band),
            Self::Or if are_flags => binary!(flag, bor),
            Self::And => binary!(int, band),
            Self::Or => binary!(int, bor),
            Self::Xor => binary!(int, bxor),
            Self::ShiftLeft => binary!(int, ishl),
            Self::ShiftRight => binary!(int, sshr),
            Self::Equal => binary!(int, icmp, IntCC::Equal),
            Self::Unequal => binary!(int, icmp, IntCC::NotEqual),
            Self::Less => binary!(int, icmp, IntCC::SignedLessThan),
            Self::LessOrEqual => binary!(int, icmp, IntCC::SignedLessThanOrEqual),
            Self::ToFloat => unary!(int, fcvt_from_sint, types::F64),
            Self::FloatAdd => binary!(float, fadd),
            Self::FloatSubtract => binary!(float, fsub),
            Self::FloatMultiply => binary!(float, fmul),
            Self::FloatDivide => binary!(float, fdiv),
            Self::FloatAbs => unary!(float, fabs),
            Self::FloatSqrt => unary!(float, sqrt),
            Self::FloatEqual => binary!(float, fcmp, FloatCC::Equal),
            Self::FloatLess => binary!(float, fcmp, FloatCC::LessThan),
            Self::FloatLessOrEqual => binary!(float, fcmp, FloatCC::LessThanOrEqual),
            Self::EitherIsNan => binary!(float, fcmp, FloatCC::Unordered),
            Self::NeitherIsNan => binary!(float, fcmp, FloatCC::Ordered),
            Self::Select => {
                let (condition, x, y) = (b.flag(args[0]), b.int(args[1]), b.int(args[2]));
                b.ins().select(condition, x, y)
            }
            Self::NanIf => {
                let (x, condition) = (b.float(args[0]), b.flag(args[1]));
                let (rare, join) = (b.create_block(), b.create_block());
                b.set_cold_block(rare);
                let result = b.append_block_param(join, types::F64);
                b.ins().brif(condition, rare, &[], join, &[x.into()]);
                b.switch_to_block(rare);
                let nan = b.float(Operand::Constant(NAN));
                b.ins().jump(join, &[nan.into()]);
                b.switch_to_block(join);
                result
            }
        }
    }
}
