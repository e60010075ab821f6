//! Chooses the axes that a kernel loops over, which decide the folds that it can compute.

use std::sync::Arc;

use cuready_expr::Dims;
use cuready_expr::ptx::nest;

use super::assignment::{Assignment, Destination, domain};
use super::node::{ArrayNode, Op, Recipe};

/// The kernel's axes: those of its rows, and then those of its columns.
pub struct LoopAxes {
    pub shape: Dims,
    /// If the kernel folds: the first axis of the columns, and whether memory runs across the rows.
    pub folding: Option<(usize, bool)>,
}

impl LoopAxes {
    /// The axes with which the kernel can also compute this fold. The assignment then has a value
    /// either for each row, as `sqrt(sum(x))` has, or for each column, as softmax has.
    fn with_fold(assignment: &Assignment, node: &ArrayNode, recipe: &Recipe) -> Option<Self> {
        let Op::Fold { kept, is_across, .. } = recipe.op else { return None };
        let (folded, len) = (&domain(recipe)?[kept..], assignment.shape.iter().product::<usize>());
        if len == node.len {
            let shape = assignment.shape.iter().chain(folded).copied().collect();
            return Some(Self { shape, folding: Some((assignment.shape.len(), is_across)) });
        }
        let columns: usize = folded.iter().product();
        let split = (0..assignment.shape.len())
            .find(|&axis| assignment.shape[axis..].iter().product::<usize>() == columns)?;
        let loops = Self { shape: assignment.shape.clone(), folding: Some((split, is_across)) };
        (len == node.len * columns && loops.can_be_resident()).then_some(loops)
    }

    pub fn can_be_resident(&self) -> bool {
        self.folding.is_some_and(|(split, is_across)| {
            !is_across && self.shape[split..].iter().product::<usize>() <= nest::MAX_RESIDENT
        })
    }

    /// Chooses the axes from the first fold that can be fused. The CPU fuses a fold only as a
    /// kernel's last operation, since another pass over cached data costs it little.
    pub fn choose(assignment: &Assignment, is_gpu: bool) -> Self {
        let mut rest: Vec<_> = match &assignment.destination {
            Destination::Scatter(..) => Vec::new(),
            Destination::View(..) if !is_gpu => Vec::new(),
            Destination::NewMemory(_) | Destination::View(..) => {
                assignment.value.node().into_iter().cloned().collect()
            }
        };
        let mut next = 0;
        while let Some(node) = rest.get(next).cloned() {
            next += 1;
            let Some(recipe) = node.recipe() else { continue };
            if let Some(loops) = Self::with_fold(assignment, &node, &recipe) {
                return loops;
            }
            for operand in recipe.nodes().filter(|operand| is_gpu && operand.memory().is_none()) {
                if !rest.iter().any(|listed| Arc::ptr_eq(listed, operand)) {
                    rest.push(operand.clone());
                }
            }
        }
        Self { shape: assignment.shape.clone(), folding: None }
    }
}
