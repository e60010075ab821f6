//! Values, each of which is either in memory or still a recipe.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use cuready_expr::{Binary, Compare, Fold, Unary};
use smallvec::SmallVec;

use super::layout::Layout;
use super::memory::Memory;
use crate::DType;
use crate::sync::{BriefLock, once};

/// The weight of the simplest operation. A weight is roughly a count of instructions.
const SIMPLE: usize = 4;
/// A recipe up to this weight is cheaper to repeat than to store.
pub const CHEAP: usize = 6 * SIMPLE;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Copy,
    Unary(Unary),
    Binary(Binary),
    Compare(Compare),
    Select,
    /// The second operand gives positions in the first.
    Gather,
    /// Over the axes from `kept` on.
    Fold {
        fold: Fold,
        kept: usize,
        is_across: bool,
    },
}

impl Op {
    pub fn weight(self) -> usize {
        use {Binary::*, Unary::*};
        SIMPLE
            * match self {
                Self::Unary(Neg | Abs | Not | Floor | Ceil | Trunc | Round) => 1,
                Self::Unary(Sqrt) | Self::Binary(Div) | Self::Gather => 2,
                Self::Unary(Sin | Cos | Tan) | Self::Binary(Pow) => 20,
                Self::Unary(_)
                | Self::Binary(FloorDiv | Rem | Atan2 | Philox)
                | Self::Fold { .. } => 8,
                _ => 1,
            }
    }
}

/// An operand of a recipe. Its layout has the shape over which the recipe works.
#[derive(Clone)]
pub enum Term {
    Scalar(u64, DType),
    /// The positions themselves.
    Position(Layout),
    Node(Arc<Node>, Layout),
}

impl Term {
    pub fn node(&self) -> Option<&Arc<Node>> {
        match self {
            Self::Node(node, _) => Some(node),
            _ => None,
        }
    }

    pub fn layout(&self) -> Option<&Layout> {
        match self {
            Self::Scalar(..) => None,
            Self::Position(layout) | Self::Node(_, layout) => Some(layout),
        }
    }

    /// The same values, found in another way.
    pub fn moved(&self, new: impl FnOnce(&Layout) -> Option<Layout>) -> Option<Self> {
        Some(match self {
            Self::Scalar(..) => self.clone(),
            Self::Position(layout) => Self::Position(new(layout)?),
            Self::Node(node, layout) => Self::Node(node.clone(), new(layout)?),
        })
    }

    pub fn permuted(&self, order: &[usize]) -> Self {
        self.moved(|it| Some(it.permuted(order))).expect("any layout can be permuted")
    }
}

pub type Terms = SmallVec<[Term; 2]>;

pub struct Recipe {
    pub op: Op,
    /// The type in which it takes its operands.
    pub dtype: DType,
    pub terms: Terms,
    /// With that of the recipes that it needed when it was made.
    pub weight: usize,
    pub reads_memory: bool,
    /// Whether it reads memory that another library can write.
    pub is_volatile: bool,
}

impl Recipe {
    pub fn new(op: Op, dtype: DType, terms: Terms) -> Self {
        let (mut weight, mut reads_memory, mut is_volatile) = (op.weight(), false, false);
        for node in terms.iter().filter_map(Term::node) {
            let recipe = node.recipe();
            weight += recipe.as_ref().map_or(0, |it| it.weight);
            reads_memory |= recipe.as_ref().is_none_or(|it| it.reads_memory);
            is_volatile |= recipe.map_or_else(
                || node.memory().is_some_and(|it| it.is_shared()),
                |it| it.is_volatile,
            );
        }
        Self { op, dtype, terms, weight, reads_memory, is_volatile }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.terms.iter().filter_map(Term::node)
    }

    /// Its weight today, with a shared recipe counted once.
    pub fn exact_weight(&self) -> usize {
        let (mut weight, mut known) = (self.op.weight(), Vec::new());
        let mut rest: Vec<_> = self.nodes().cloned().collect();
        while let Some(node) = rest.pop() {
            if let Some(recipe) = node.recipe().filter(|_| !known.contains(&Arc::as_ptr(&node))) {
                known.push(Arc::as_ptr(&node));
                weight += recipe.op.weight();
                rest.extend(recipe.nodes().cloned());
            }
        }
        weight
    }
}

/// Values in a row, which are those of its recipe in C's order. They change only once they are in
/// memory, and only after every recipe that reads them has been evaluated.
pub struct Node {
    pub dtype: DType,
    pub len: usize,
    /// The capture that made it, or 0.
    pub trace: u64,
    memory: OnceLock<Arc<Memory>>,
    recipe: BriefLock<Option<Arc<Recipe>>>,
    readers: BriefLock<Vec<Weak<Node>>>,
    /// Whether an array has it, and not only recipes.
    pub is_named: AtomicBool,
    /// Whether a kernel has computed it and not stored it.
    pub was_inlined: AtomicBool,
}

impl Node {
    fn new(
        memory: OnceLock<Arc<Memory>>,
        recipe: Option<Arc<Recipe>>,
        (dtype, len, trace): (DType, usize, u64),
    ) -> Arc<Self> {
        let (recipe, (readers, is_named, was_inlined)) =
            (BriefLock::new(recipe), Default::default());
        Arc::new(Self { dtype, len, trace, memory, recipe, readers, is_named, was_inlined })
    }

    pub fn ready(memory: Arc<Memory>, dtype: DType, len: usize, trace: u64) -> Arc<Self> {
        Self::new(memory.into(), None, (dtype, len, trace))
    }

    pub fn pending(recipe: Recipe, dtype: DType, len: usize, trace: u64) -> Arc<Self> {
        let recipe = Arc::new(recipe);
        let node = Self::new(OnceLock::new(), Some(recipe.clone()), (dtype, len, trace));
        for operand in recipe.nodes() {
            let mut readers = operand.readers.lock();
            if readers.len() == readers.capacity() {
                readers.retain(|it| it.upgrade().is_some_and(|it| it.memory().is_none()));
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

    pub fn is_named(&self) -> bool {
        self.is_named.load(Ordering::Relaxed)
    }

    pub fn fulfil(&self, memory: Arc<Memory>) {
        once(&self.memory, || memory);
        let recipe = self.recipe.lock().take();
        drop(recipe);
    }

    pub fn may_have_readers(&self) -> bool {
        self.readers.lock().iter().any(|it| it.strong_count() > 0)
    }

    /// The nearest named recipes of a capture that depend on it. Once they are evaluated, none does.
    pub fn dependents(&self, trace: u64) -> Vec<Arc<Self>> {
        let readers = |node: &Self| {
            let mut readers = node.readers.lock();
            let alive: Vec<_> = readers
                .iter()
                .filter_map(Weak::upgrade)
                .filter(|it| it.memory().is_none())
                .collect();
            *readers = alive.iter().map(Arc::downgrade).collect();
            alive
        };
        let (mut rest, mut known, mut named) =
            (readers(self), rustc_hash::FxHashSet::default(), Vec::new());
        while let Some(node) = rest.pop() {
            if node.trace == trace && known.insert(Arc::as_ptr(&node)) {
                if node.is_named() { named.push(node) } else { rest.extend(readers(&node)) }
            }
        }
        named
    }
}
