//! The nodes of the graph. Each is either in memory or still a recipe.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use cuready_expr::{Binary, Compare, Fold, Unary};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::index_bound::IndexBound;
use super::layout::Layout;
use super::memory::Memory;
use crate::DType;
use crate::sync::{BriefLock, once};

/// The weight of the simplest operation. A weight is a rough count of instructions.
const SIMPLE: usize = 4;
/// A recipe up to this weight is cheaper to compute twice than to store.
pub const CHEAP: usize = 6 * SIMPLE;

/// The weight of all the operations that were ever recorded, which serves as a clock.
static RECORDED: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Copy,
    Unary(Unary),
    Binary(Binary),
    Compare(Compare),
    Select,
    /// Makes a complex number of its two parts.
    Complex,
    /// Reads the first operand at the positions that the second gives.
    Gather,
    /// Folds the axes from `kept` on. `is_across` is as in [`cuready_expr::LoopNest`].
    Fold {
        fold: Fold,
        kept: usize,
        is_across: bool,
    },
}

impl Op {
    /// The type to which an operand is converted, and then the one in which it is worked on.
    pub fn operand_types(self, index: usize, dtype: DType) -> [DType; 2] {
        match (self, index) {
            (Self::Select, 0) => [DType::Bool; 2],
            (Self::Copy, _) => [dtype; 2],
            _ => [dtype, dtype.widened()],
        }
    }

    /// The weight of the operation on operands of this type.
    pub fn weight(self, dtype: DType) -> usize {
        use {Binary::*, Unary::*};
        let of_complex = match self {
            Self::Copy | Self::Unary(Neg) | Self::Binary(Add | Sub) | Self::Select => 2,
            Self::Unary(Sin | Cos | Tan) | Self::Binary(Pow) => 4,
            Self::Unary(_) | Self::Binary(Div) => 8,
            Self::Binary(_)
            | Self::Compare(_)
            | Self::Complex
            | Self::Gather
            | Self::Fold { .. } => 4,
        };
        SIMPLE
            * if dtype.is_complex() { of_complex } else { 1 }
            * match self {
                Self::Unary(Neg | Abs | Not | Floor | Ceil | Trunc | Round) => 1,
                Self::Unary(Sqrt) | Self::Binary(Div) | Self::Gather => 2,
                Self::Unary(Sin | Cos | Tan) | Self::Binary(Pow) => 20,
                Self::Unary(_)
                | Self::Binary(FloorDiv | Rem | Atan2 | Philox)
                | Self::Fold { .. } => 8,
                Self::Copy | Self::Binary(_) | Self::Compare(_) | Self::Select | Self::Complex => 1,
            }
    }
}

/// An operand of a recipe. Its layout has the shape over which the recipe works.
#[derive(Clone)]
pub enum Term {
    Scalar(u64, DType),
    /// A complex number, as the bits of its parts and their type.
    Complex([u64; 2], DType),
    /// The layout's positions as `I64` values, without reading memory.
    Position(Layout),
    Node(Arc<ArrayNode>, Layout),
    /// The node's bytes as values of another type, in which the layout counts too.
    Reinterpreted(Arc<ArrayNode>, Layout, DType),
}

impl Term {
    pub fn node(&self) -> Option<&Arc<ArrayNode>> {
        match self {
            Self::Node(node, _) | Self::Reinterpreted(node, ..) => Some(node),
            Self::Scalar(..) | Self::Complex(..) | Self::Position(_) => None,
        }
    }

    /// The type of the operand's values.
    pub fn dtype(&self) -> DType {
        match self {
            Self::Scalar(_, dtype) | Self::Reinterpreted(_, _, dtype) => *dtype,
            Self::Complex(_, DType::F32) => DType::C64,
            Self::Complex(..) => DType::C128,
            Self::Position(_) => DType::I64,
            Self::Node(node, _) => node.dtype,
        }
    }

    pub fn layout(&self) -> Option<&Layout> {
        match self {
            Self::Scalar(..) | Self::Complex(..) => None,
            Self::Position(layout) | Self::Node(_, layout) | Self::Reinterpreted(_, layout, _) => {
                Some(layout)
            }
        }
    }

    /// The same operand with its layout replaced, or `None` if `new` fails.
    pub fn map_layout(&self, new: impl FnOnce(&Layout) -> Option<Layout>) -> Option<Self> {
        Some(match self {
            Self::Scalar(..) | Self::Complex(..) => self.clone(),
            Self::Position(layout) => Self::Position(new(layout)?),
            Self::Node(node, layout) => Self::Node(node.clone(), new(layout)?),
            Self::Reinterpreted(node, layout, dtype) => {
                Self::Reinterpreted(node.clone(), new(layout)?, *dtype)
            }
        })
    }

    pub fn permuted(&self, order: &[usize]) -> Self {
        self.map_layout(|layout| Some(layout.permuted(order))).expect("any layout can be permuted")
    }
}

pub type Terms = SmallVec<[Term; 2]>;

/// An operation that has been recorded and not yet computed.
pub struct Recipe {
    pub op: Op,
    /// The type to which the operands are converted.
    pub dtype: DType,
    pub terms: Terms,
    /// The operation's weight, plus that of the recipes that it depended on when it was made.
    pub weight: usize,
    /// When it was recorded, by the clock [`RECORDED`].
    recorded_at: usize,
    /// The same for the earliest recipe that it depends on.
    earliest: usize,
    pub reads_memory: bool,
    /// Whether it reads memory that another library can write. Such a recipe must not be deferred.
    pub reads_shared_memory: bool,
}

impl Recipe {
    pub fn new(op: Op, dtype: DType, terms: Terms) -> Self {
        let (mut weight, mut reads_memory, mut reads_shared_memory) =
            (op.weight(dtype), false, false);
        let recorded_at = RECORDED.fetch_add(weight, Ordering::Relaxed);
        let mut earliest = recorded_at;
        for node in terms.iter().filter_map(Term::node) {
            let recipe = node.recipe();
            earliest = recipe.as_ref().map_or(earliest, |recipe| recipe.earliest.min(earliest));
            weight += recipe.as_ref().map_or(0, |recipe| recipe.weight);
            reads_memory |= recipe.as_ref().is_none_or(|recipe| recipe.reads_memory);
            reads_shared_memory |= recipe.map_or_else(
                || node.memory().is_some_and(|memory| memory.is_shared()),
                |recipe| recipe.reads_shared_memory,
            );
        }
        Self { op, dtype, terms, weight, recorded_at, earliest, reads_memory, reads_shared_memory }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<ArrayNode>> {
        self.terms.iter().filter_map(Term::node)
    }

    /// Whether the weight is above `most`, when shared recipes count once and computed ones not at
    /// all. If the estimate is above it, this corrects the estimate.
    pub fn is_heavier_than(&mut self, most: usize) -> bool {
        let own = self.op.weight(self.dtype);
        // In a loop, a recipe depends on nearly all that was recorded since its earliest operand. That
        // bound saves a walk through the graph for each operation.
        if self.weight > most {
            self.weight = self.weight.min(self.recorded_at - self.earliest + own);
        }
        if self.weight > most {
            (self.weight, self.earliest) = (own, self.recorded_at);
            let (mut rest, mut known) =
                (Vec::from_iter(self.nodes().cloned()), FxHashSet::default());
            while let Some(node) = rest.pop() {
                if let Some(recipe) =
                    known.insert(Arc::as_ptr(&node)).then(|| node.recipe()).flatten()
                {
                    self.weight += recipe.op.weight(recipe.dtype);
                    self.earliest = self.earliest.min(recipe.recorded_at);
                    rest.extend(recipe.nodes().cloned());
                }
            }
        }
        self.weight > most
    }
}

/// A flat sequence of values: those of its recipe, in C's order.
///
/// A recipe never changes. The values can change once they are in memory, but only after every
/// recipe that reads them has been evaluated. That is why deferred results equal eager ones.
pub struct ArrayNode {
    pub dtype: DType,
    pub len: usize,
    /// The id of the capture in which the node was made, or 0.
    pub trace: u64,
    memory: OnceLock<Arc<Memory>>,
    recipe: BriefLock<Option<Arc<Recipe>>>,
    readers: BriefLock<Vec<Weak<ArrayNode>>>,
    /// Whether an array refers to the node, and not only other nodes' recipes.
    pub has_array: AtomicBool,
    /// Whether a kernel has computed the values without storing them.
    pub was_inlined: AtomicBool,
    /// Whether any recipe has ever read the node. Most never are, and need not lock `readers`.
    was_read: AtomicBool,
    /// What is known of the values as indexes.
    pub index_bound: IndexBound,
}

impl ArrayNode {
    fn new(
        memory: OnceLock<Arc<Memory>>,
        recipe: Option<Arc<Recipe>>,
        (dtype, len, trace): (DType, usize, u64),
    ) -> Arc<Self> {
        let (recipe, (readers, has_array, was_inlined, was_read, index_bound)) =
            (BriefLock::new(recipe), Default::default());
        Arc::new(Self {
            dtype,
            len,
            trace,
            memory,
            recipe,
            readers,
            has_array,
            was_inlined,
            was_read,
            index_bound,
        })
    }

    pub fn ready(memory: Arc<Memory>, dtype: DType, len: usize, trace: u64) -> Arc<Self> {
        Self::new(memory.into(), None, (dtype, len, trace))
    }

    pub fn pending(recipe: Recipe, dtype: DType, len: usize, trace: u64) -> Arc<Self> {
        let recipe = Arc::new(recipe);
        let node = Self::new(OnceLock::new(), Some(recipe.clone()), (dtype, len, trace));
        for operand in recipe.nodes() {
            operand.was_read.store(true, Ordering::Relaxed);
            let mut readers = operand.readers.lock();
            if readers.len() == readers.capacity() {
                readers.retain(|reader| {
                    reader.upgrade().is_some_and(|reader| reader.memory().is_none())
                });
                let alive = readers.len();
                readers.reserve(alive);
            }
            readers.push(Arc::downgrade(&node));
        }
        node
    }

    pub fn memory(&self) -> Option<&Arc<Memory>> {
        self.memory.get()
    }

    pub fn recipe(&self) -> Option<Arc<Recipe>> {
        self.memory().map_or_else(|| self.recipe.lock().clone(), |_| None)
    }

    pub fn has_array(&self) -> bool {
        self.has_array.load(Ordering::Relaxed)
    }

    pub fn set_memory(&self, memory: Arc<Memory>) {
        once(&self.memory, || memory);
        let recipe = self.recipe.lock().take();
        drop(recipe);
    }

    pub fn may_have_readers(&self) -> bool {
        self.was_read.load(Ordering::Relaxed)
            && self.readers.lock().iter().any(|reader| reader.strong_count() > 0)
    }

    /// The unevaluated nodes that must be computed before this one may change. They are the nearest
    /// ones that depend on it and that an array refers to, among those of the capture `trace`.
    pub fn dependents(&self, trace: u64) -> Vec<Arc<Self>> {
        if !self.was_read.load(Ordering::Relaxed) {
            return Vec::new();
        }
        let readers = |node: &Self| {
            let mut readers = node.readers.lock();
            let alive: Vec<_> = readers
                .iter()
                .filter_map(Weak::upgrade)
                .filter(|reader| reader.memory().is_none())
                .collect();
            *readers = alive.iter().map(Arc::downgrade).collect();
            alive
        };
        let (mut rest, mut known, mut referenced) =
            (readers(self), FxHashSet::default(), Vec::new());
        while let Some(node) = rest.pop() {
            if node.trace == trace && known.insert(Arc::as_ptr(&node)) {
                if node.has_array() { referenced.push(node) } else { rest.extend(readers(&node)) }
            }
        }
        referenced
    }
}
