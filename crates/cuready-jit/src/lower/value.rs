//! What a Python variable holds while a kernel is compiled: a tree whose shape is known now, and
//! whose leaves are numbers that are computed when it runs.

use std::collections::BTreeSet;
use std::fmt;

use cuready_expr::DType;
use cuready_expr::promotion::{common, complex};

use crate::ir::{Id, Space};

pub type Value = Tree<Id>;
pub type Type = Tree<DType>;

#[derive(Clone, Debug, PartialEq)]
pub enum Tree<Leaf> {
    Number(Leaf),
    Complex([Leaf; 2]),
    Array(Array<Leaf>),
    Group(Group, Vec<Tree<Leaf>>),
    Fixed(Fixed),
    /// A variable that has types which cannot be joined, by the path taken. Only reading it is an
    /// error. It holds the names of two of them.
    Conflict(String, String),
}

/// What a list of values stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Group {
    /// It has the items' names if it is a named tuple.
    Tuple(Vec<String>),
    /// The start, the stop and the step.
    Range,
    /// The same, each of which may be `None`.
    Slice,
    Zip,
    /// The iterable, and the first number.
    Enumerate,
    Reversed,
    /// A method with this name, and its object.
    Method(String),
}

/// A value that exists only while compiling.
#[derive(Clone, Debug, PartialEq)]
pub enum Fixed {
    Nothing,
    Text(String),
    Type(DType),
    Builtin(String),
    Function(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Array<Leaf> {
    pub dtype: DType,
    pub space: Space,
    pub is_packed: bool,
    /// The kernel's array arguments that this may be a view of, by their order.
    pub origins: BTreeSet<usize>,
    pub address: Leaf,
    pub shape: Vec<Leaf>,
    /// These count values, not bytes.
    pub strides: Vec<Leaf>,
}

impl<Leaf: Copy> Tree<Leaf> {
    pub const NOTHING: Self = Self::Fixed(Fixed::Nothing);

    pub fn tuple(items: Vec<Self>) -> Self {
        Self::Group(Group::Tuple(Vec::new()), items)
    }

    pub fn numbers(leaves: &[Leaf]) -> Self {
        Self::tuple(leaves.iter().copied().map(Self::Number).collect())
    }

    pub fn is_nothing(&self) -> bool {
        matches!(self, Self::Fixed(Fixed::Nothing))
    }

    /// The items of a tuple. Anything else is its own only item.
    pub fn items(&self) -> &[Self] {
        if let Self::Group(Group::Tuple(_), items) = self {
            items
        } else {
            std::slice::from_ref(self)
        }
    }

    /// The same tree with other leaves, which are made in order.
    pub fn map<New>(&self, make: &mut impl FnMut(Leaf) -> New) -> Tree<New> {
        match self {
            Self::Number(leaf) => Tree::Number(make(*leaf)),
            Self::Complex(parts) => Tree::Complex(parts.map(make)),
            Self::Array(array) => Tree::Array(Array {
                dtype: array.dtype,
                space: array.space,
                is_packed: array.is_packed,
                origins: array.origins.clone(),
                address: make(array.address),
                shape: array.shape.iter().map(|&size| make(size)).collect(),
                strides: array.strides.iter().map(|&stride| make(stride)).collect(),
            }),
            Self::Group(group, items) => {
                Tree::Group(group.clone(), items.iter().map(|item| item.map(make)).collect())
            }
            Self::Fixed(fixed) => Tree::Fixed(fixed.clone()),
            Self::Conflict(a, b) => Tree::Conflict(a.clone(), b.clone()),
        }
    }

    pub fn leaves(&self) -> Vec<Leaf> {
        let mut leaves = Vec::new();
        self.map(&mut |leaf| leaves.push(leaf));
        leaves
    }
}

impl Type {
    pub fn of_number(dtype: DType) -> Self {
        if dtype.is_complex() { Self::Complex([dtype.part(); 2]) } else { Self::Number(dtype) }
    }

    /// The type of a real or a complex number.
    pub fn dtype(&self) -> Option<DType> {
        match *self {
            Self::Number(dtype) => Some(dtype),
            Self::Complex([part, _]) => Some(complex(part)),
            _ => None,
        }
    }

    /// The type that holds the values of both.
    pub fn join(&self, other: &Self) -> Self {
        if let (Some(a), Some(b)) = (self.dtype(), other.dtype()) {
            return Self::of_number(common(a, b));
        }
        match (self, other) {
            (Self::Conflict(..), _) => self.clone(),
            (_, Self::Conflict(..)) => other.clone(),
            (Self::Array(a), Self::Array(b))
                if (a.dtype, a.shape.len()) == (b.dtype, b.shape.len()) =>
            {
                Self::Array(Array {
                    space: if a.space == b.space { a.space } else { Space::Generic },
                    is_packed: a.is_packed && b.is_packed,
                    origins: &a.origins | &b.origins,
                    ..a.clone()
                })
            }
            (Self::Group(group, a), Self::Group(same, b))
                if group == same && a.len() == b.len() =>
            {
                let items: Vec<_> = a.iter().zip(b).map(|(a, b)| a.join(b)).collect();
                let conflict = items.iter().find(|item| matches!(item, Self::Conflict(..)));
                conflict.cloned().unwrap_or(Self::Group(group.clone(), items))
            }
            _ if self == other => self.clone(),
            _ => Self::Conflict(self.to_string(), other.to_string()),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(dtype) => write!(f, "{dtype}"),
            Self::Complex([part, _]) => write!(f, "{}", complex(*part)),
            Self::Array(array) => write!(f, "a {}-D array of {}", array.shape.len(), array.dtype),
            Self::Group(Group::Tuple(_), items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(f, "a tuple ({})", items.join(", "))
            }
            Self::Group(Group::Range, _) => write!(f, "a range"),
            Self::Group(Group::Slice, _) => write!(f, "a slice"),
            Self::Group(Group::Method(name), _) => write!(f, "the method {name}"),
            Self::Group(..) => write!(f, "an iterator"),
            Self::Fixed(Fixed::Nothing) => write!(f, "None"),
            Self::Fixed(Fixed::Text(_)) => write!(f, "a string"),
            Self::Fixed(Fixed::Type(dtype)) => write!(f, "the type {dtype}"),
            Self::Fixed(Fixed::Builtin(name)) => write!(f, "{name}"),
            Self::Fixed(Fixed::Function(_)) => write!(f, "a function"),
            Self::Conflict(a, b) => write!(f, "{a} or {b}"),
        }
    }
}
