//! Expressions as users write them: columns by name, and no types yet.

use std::sync::Arc;
use std::{fmt, ops};

use crate::{Binary, Compare, DType, Scalar, Unary, Value};

/// A value for each row, computed from that row's columns. Cloning one is cheap.
///
/// Types combine as in NumPy 2: a plain number takes the type of the column that it meets. Nulls
/// follow SQL: an operation on a null gives null, unless the other side of `&` or `|` decides.
#[derive(Clone)]
pub struct Expr(pub(crate) Arc<ExprNode>);

pub(crate) struct ExprNode {
    pub kind: Kind,
    pub operands: Vec<Expr>,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Column(String),
    Literal(Value),
    Apply(Operation),
    Select,
    IsNull,
    FillNull,
}

/// An operation whose result is null where an operand is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    Cast(DType),
    Unary(Unary),
    Binary(Binary),
    Compare(Compare),
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cast(dtype) => write!(f, "a cast to {dtype}"),
            Self::Unary(op) => f.write_str(op.name()),
            Self::Binary(op) => f.write_str(op.name()),
            Self::Compare(op) => f.write_str(op.name()),
        }
    }
}

/// The column with this name.
pub fn col(name: impl Into<String>) -> Expr {
    Expr::new(Kind::Column(name.into()), [])
}

/// The same number in every row.
pub fn lit(value: impl Into<Scalar>) -> Expr {
    Value::Number(value.into()).into()
}

macro_rules! methods {
    (unary $($name:ident $op:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        pub fn $name(self) -> Self {
            self.unary(Unary::$op)
        }
    )*};
    ($through:ident $type:ident $($name:ident $op:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        pub fn $name(self, other: impl Into<Self>) -> Self {
            self.$through($type::$op, other.into())
        }
    )*};
}

impl Expr {
    fn new(kind: Kind, operands: impl Into<Vec<Self>>) -> Self {
        Self(Arc::new(ExprNode { kind, operands: operands.into() }))
    }

    #[doc(hidden)]
    pub fn unary(self, op: Unary) -> Self {
        Self::new(Kind::Apply(Operation::Unary(op)), [self])
    }

    #[doc(hidden)]
    pub fn binary(self, op: Binary, other: Self) -> Self {
        Self::new(Kind::Apply(Operation::Binary(op)), [self, other])
    }

    #[doc(hidden)]
    pub fn compare(self, op: Compare, other: Self) -> Self {
        Self::new(Kind::Apply(Operation::Compare(op)), [self, other])
    }

    /// The column's name, if this is a bare column.
    pub fn as_column(&self) -> Option<&str> {
        if let Kind::Column(name) = &self.0.kind { Some(name) } else { None }
    }

    /// Converts to another type. Integers wrap. Floats are rounded toward zero and saturate at the
    /// bounds of `i32` or `i64`, and NaN gives 0. A time gives the number of its units.
    pub fn cast(self, dtype: DType) -> Self {
        Self::new(Kind::Apply(Operation::Cast(dtype)), [self])
    }

    /// `then` where this is true, and `otherwise` where it is false or null.
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        Self::new(Kind::Select, [self, then.into(), otherwise.into()])
    }

    /// Whether the value is null. NaN is not.
    pub fn is_null(self) -> Self {
        Self::new(Kind::IsNull, [self])
    }

    /// `other` where the value is null.
    pub fn fill_null(self, other: impl Into<Self>) -> Self {
        Self::new(Kind::FillNull, [self, other.into()])
    }

    /// Whether the value is NaN.
    pub fn is_nan(self) -> Self {
        self.clone().ne(self)
    }

    /// Whether the value is neither infinite nor NaN.
    pub fn is_finite(self) -> Self {
        self.abs().lt(f64::INFINITY)
    }

    methods! { unary
        abs Abs "The absolute value.",
        floor Floor "Rounds down.",
        ceil Ceil "Rounds up.",
        trunc Trunc "Rounds toward zero.",
        round Round "Rounds to the nearest whole number, and halves to the even one.",
        sqrt Sqrt "The square root.",
        exp Exp "e to this power.",
        expm1 Expm1 "`exp(x) - 1`, accurate near zero.",
        log Log "The natural logarithm.",
        log2 Log2 "The logarithm to base 2.",
        log10 Log10 "The logarithm to base 10.",
        log1p Log1p "`log(1 + x)`, accurate near zero.",
        sin Sin "The sine.",
        cos Cos "The cosine.",
        tan Tan "The tangent.",
        asin Asin "The inverse sine.",
        acos Acos "The inverse cosine.",
        atan Atan "The inverse tangent.",
        sinh Sinh "The hyperbolic sine.",
        cosh Cosh "The hyperbolic cosine.",
        tanh Tanh "The hyperbolic tangent.",
    }

    methods! { binary Binary
        floor_div FloorDiv "Divides and rounds down. An integer divided by zero gives 0.",
        pow Pow "Raises to a power. An integer's negative power is rounded toward zero.",
        atan2 Atan2 "The angle of the point (`other`, this).",
        minimum Min "The smaller, or NaN if either is.",
        maximum Max "The larger, or NaN if either is.",
    }

    methods! { compare Compare
        eq Eq "`==`",
        ne Ne "`!=`",
        lt Lt "`<`",
        le Le "`<=`",
        gt Gt "`>`",
        ge Ge "`>=`",
    }
}

impl<T: Into<Scalar>> From<T> for Expr {
    fn from(value: T) -> Self {
        lit(value)
    }
}

impl From<Value> for Expr {
    fn from(value: Value) -> Self {
        Self::new(Kind::Literal(value), [])
    }
}

/// A string is the name of a column. [`Value::Text`] is a string itself.
impl From<&str> for Expr {
    fn from(name: &str) -> Self {
        col(name)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident,)*) => {$(
        impl<T: Into<Expr>> ops::$trait<T> for Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                self.binary(Binary::$op, other.into())
            }
        }
        operators!(@left $trait $method $op i64);
        operators!(@left $trait $method $op f64);
    )*};
    (@left $trait:ident $method:ident $op:ident $number:ty) => {
        impl ops::$trait<Expr> for $number {
            type Output = Expr;
            fn $method(self, other: Expr) -> Expr {
                lit(self).binary(Binary::$op, other)
            }
        }
    };
}
operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor,
}

impl ops::Neg for Expr {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl ops::Not for Expr {
    type Output = Self;
    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}

/// Shows only the root, since shared operands can make the whole tree exponentially long.
impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expr").field(&self.0.kind).finish_non_exhaustive()
    }
}

/// A sum built in a loop is as deep as it is long, and dropping it by recursion would overflow.
impl Drop for ExprNode {
    fn drop(&mut self) {
        let mut rest = std::mem::take(&mut self.operands);
        while let Some(Expr(node)) = rest.pop() {
            if let Some(mut node) = Arc::into_inner(node) {
                rest.append(&mut node.operands);
            }
        }
    }
}
