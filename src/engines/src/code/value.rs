//! Arithmetic that is written once, and either computed at once or compiled for later.

use super::op::Op;
use crate::word::{NULL, Word, word};

pub(crate) trait Backend: Copy {
    type Id: Copy;

    fn constant(self, word: Word) -> Self::Id;
    fn operate<const N: usize>(self, op: Op, args: [Self::Id; N]) -> Self::Id;

    #[inline(always)]
    fn value(self, id: Self::Id, is_float: bool) -> Value<Self> {
        Value { backend: self, id, is_float }
    }

    #[inline(always)]
    fn int(self, number: Word) -> Value<Self> {
        self.value(self.constant(number), false)
    }
}

/// Computes at once. Inlined, this is plain Rust arithmetic.
#[derive(Clone, Copy)]
pub(crate) struct Now;

impl Backend for Now {
    type Id = Word;

    #[inline(always)]
    fn constant(self, word: Word) -> Word {
        word
    }

    #[inline(always)]
    fn operate<const N: usize>(self, op: Op, args: [Word; N]) -> Word {
        op.evaluate([args[0], args[1 % N], args[2 % N]])
    }
}

/// A float or a whole number. A comparison gives 0 or 1, and only `null` methods know of nulls.
#[derive(Clone, Copy)]
pub(crate) struct Value<B: Backend> {
    pub backend: B,
    pub id: B::Id,
    pub is_float: bool,
}

/// A value, or a Rust number.
pub(crate) trait Operand<B: Backend> {
    fn on(self, backend: B) -> Value<B>;
}

impl<B: Backend> Operand<B> for Value<B> {
    #[inline(always)]
    fn on(self, _: B) -> Self {
        self
    }
}

impl<B: Backend> Operand<B> for Word {
    #[inline(always)]
    fn on(self, backend: B) -> Value<B> {
        backend.int(self)
    }
}

impl<B: Backend> Operand<B> for f64 {
    #[inline(always)]
    fn on(self, backend: B) -> Value<B> {
        backend.int(word(self)).read_as(true)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident: $int:ident, $float:ident;)+) => {$(
        impl<B: Backend, R: Operand<B>> std::ops::$trait<R> for Value<B> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: R) -> Self {
                self.by_class([Op::$int, Op::$float], other).read_as(self.is_float)
            }
        }
    )+};
}

operators! {
    Add add: Add, FloatAdd;
    Sub sub: Subtract, FloatSubtract;
    Mul mul: CheckedMultiply, FloatMultiply;
    Div div: FloatDivide, FloatDivide;
    BitAnd bitand: And, And;
    BitOr bitor: Or, Or;
    BitXor bitxor: Xor, Xor;
    Shl shl: ShiftLeft, ShiftLeft;
    Shr shr: ShiftRight, ShiftRight;
}

impl<B: Backend> Value<B> {
    /// The same bits.
    #[inline(always)]
    pub fn read_as(self, is_float: bool) -> Self {
        Self { is_float, ..self }
    }

    #[inline(always)]
    pub fn with(self, op: Op, other: impl Operand<B>) -> Self {
        self.backend.value(self.backend.operate(op, [self.id, other.on(self.backend).id]), false)
    }

    #[inline(always)]
    fn by_class(self, [int, float]: [Op; 2], other: impl Operand<B>) -> Self {
        if self.is_float { self.with(float, other) } else { self.with(int, other) }
    }

    #[inline(always)]
    fn unary(self, op: Op) -> Self {
        self.backend.value(self.backend.operate(op, [self.id]), true)
    }

    #[inline(always)]
    pub fn equals(self, other: impl Operand<B>) -> Self {
        self.by_class([Op::Equal, Op::FloatEqual], other)
    }

    #[inline(always)]
    pub fn below(self, other: impl Operand<B>) -> Self {
        self.by_class([Op::Less, Op::FloatLess], other)
    }

    #[inline(always)]
    pub fn at_most(self, other: impl Operand<B>) -> Self {
        self.by_class([Op::LessOrEqual, Op::FloatLessOrEqual], other)
    }

    #[inline(always)]
    pub fn above(self, other: impl Operand<B>) -> Self {
        other.on(self.backend).below(self)
    }

    /// `then` unless this is 0.
    #[inline(always)]
    pub fn select(self, then: impl Operand<B>, otherwise: impl Operand<B>) -> Self {
        let (then, otherwise) = (then.on(self.backend), otherwise.on(self.backend));
        let id = self.backend.operate(Op::Select, [self.id, then.id, otherwise.id]);
        self.backend.value(id, then.is_float | otherwise.is_float)
    }

    #[inline(always)]
    pub fn is_null(self) -> Self {
        if self.is_float { self.with(Op::EitherIsNan, self) } else { self.equals(NULL) }
    }

    #[inline(always)]
    pub fn is_not_null(self) -> Self {
        if self.is_float { self.with(Op::NeitherIsNan, self) } else { self.with(Op::Unequal, NULL) }
    }

    #[inline(always)]
    pub fn null_if(self, condition: Self) -> Self {
        match self.is_float {
            true => self.with(Op::NanIf, condition).read_as(true),
            false => condition.select(NULL, self),
        }
    }

    /// Null if `a` or `b` is. They are of one class.
    #[inline(always)]
    pub fn null_with(self, a: Self, b: Self) -> Self {
        match a.is_float {
            true => self.null_if(a.with(Op::EitherIsNan, b)),
            false => self.null_if(a.is_null()).null_if(b.is_null()),
        }
    }

    /// Null rather than infinity: infinity less itself is NaN.
    #[inline(always)]
    #[allow(clippy::eq_op, reason = "the difference is not always 0")]
    pub fn finite(self) -> Self {
        self - (self - self)
    }

    #[inline(always)]
    pub fn to_float(self) -> Self {
        self.unary(Op::ToFloat)
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        self.unary(Op::FloatSqrt)
    }

    /// Null is its own negation.
    #[inline(always)]
    pub fn negated(self) -> Self {
        self.backend.int(0).read_as(self.is_float) - self
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        match self.is_float {
            true => self.unary(Op::FloatAbs),
            false => self.below(0).select(self.negated(), self),
        }
    }

    /// The greater of the two, passing over a null.
    #[inline(always)]
    pub fn greatest(self, other: Self) -> Self {
        let wins = other.above(self);
        (if self.is_float { wins | self.is_null() } else { wins }).select(other, self)
    }

    /// The lesser of the two, passing over a null.
    #[inline(always)]
    pub fn least(self, other: Self) -> Self {
        // Taking 1 away wraps null round to the greatest whole number.
        let wins = match self.is_float {
            true => other.below(self) | self.is_null(),
            false => (other - 1).below(self - 1),
        };
        wins.select(other, self)
    }

    /// Between a float's bits and a whole number that sorts as the float does, in either direction.
    #[inline(always)]
    pub fn flipped(self) -> Self {
        let bits = self.read_as(false);
        (bits ^ ((bits >> 63) & Word::MAX)).read_as(!self.is_float)
    }
}
