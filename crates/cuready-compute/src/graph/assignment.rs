//! What one kernel is asked to do.

use std::sync::Arc;

use cuready_expr::Dims;

use super::layout::Layout;
use super::memory::Memory;
use super::node::{ArrayNode, Op, Recipe, Term};
use crate::DType;

/// One kernel's task: compute `value` with this shape and type, and store it at `destination`.
pub struct Assignment {
    pub shape: Dims,
    pub dtype: DType,
    pub value: Term,
    pub destination: Destination,
}

pub enum Destination {
    /// New memory, which the node then holds.
    NewMemory(Arc<ArrayNode>),
    /// A view of existing memory.
    View(Arc<Memory>, Layout),
    /// The positions in existing memory that the term gives.
    Scatter(Arc<Memory>, Term),
}

/// The shape over which a recipe works, unless it reads only scalars.
pub fn domain(recipe: &Recipe) -> Option<&Dims> {
    recipe.terms.iter().rev().find_map(Term::layout).map(|layout| &layout.shape)
}

impl Assignment {
    /// The assignment that evaluates a node, or `None` if the node is in memory already.
    pub fn of(node: &Arc<ArrayNode>) -> Option<Self> {
        let recipe = node.recipe()?;
        let shape = match (domain(&recipe), recipe.op) {
            (Some(shape), Op::Fold { kept, .. }) => shape[..kept].into(),
            (Some(shape), _) => shape.clone(),
            (None, _) => Dims::from_slice(&[node.len]),
        };
        let value = Term::Node(node.clone(), Layout::packed(&shape));
        Some(Self {
            shape,
            dtype: node.dtype,
            value,
            destination: Destination::NewMemory(node.clone()),
        })
    }

    pub fn terms(&mut self) -> impl Iterator<Item = (&mut Term, DType)> {
        let positions = if let Destination::Scatter(_, term) = &mut self.destination {
            Some((term, DType::I64))
        } else {
            None
        };
        [(&mut self.value, self.dtype)].into_iter().chain(positions)
    }
}
