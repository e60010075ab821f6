//! The array type itself. The other files of this folder add its operations.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::error::bail;
use crate::graph::layout::Layout;
use crate::graph::node::{ArrayNode, Term};
use crate::sync::BriefLock;
use crate::{DType, Result, Runtime};

/// An n-dimensional view of some values. A clone is another view of the same values, and any thread
/// can use one.
#[derive(Clone)]
pub struct Array {
    pub(super) values: Arc<SharedValues>,
    pub(super) layout: Layout,
    /// The type as which the view reads the values' bytes. It is usually that of their node.
    pub(super) dtype: DType,
    /// Whether the view derives from `broadcast_to`. It is then read-only, even if it is a slice
    /// that repeats nothing.
    pub(super) is_broadcast: bool,
}

/// What all the views of an array share. Overwriting values that are not in memory yet only
/// replaces the node.
pub(super) struct SharedValues {
    runtime: Runtime,
    node: BriefLock<Arc<ArrayNode>>,
}

impl SharedValues {
    pub(super) fn replace_node(&self, node: Arc<ArrayNode>) {
        node.has_array.store(true, Ordering::Relaxed);
        let old = std::mem::replace(&mut *self.node.lock(), node);
        abandon(&self.runtime, &old);
    }
}

/// Notes that no array refers to the node any more.
fn abandon(runtime: &Runtime, node: &Arc<ArrayNode>) {
    node.has_array.store(false, Ordering::Relaxed);
    runtime.array_state().iter().for_each(|state| state.note_orphan(node));
}

impl Drop for SharedValues {
    fn drop(&mut self) {
        abandon(&self.runtime, self.node.get_mut());
    }
}

impl Array {
    pub(super) fn from_node(runtime: &Runtime, node: Arc<ArrayNode>, layout: Layout) -> Self {
        node.has_array.store(true, Ordering::Relaxed);
        let dtype = node.dtype;
        let values = SharedValues { runtime: runtime.clone(), node: BriefLock::new(node) };
        Self { values: Arc::new(values), layout, dtype, is_broadcast: false }
    }

    pub(super) fn node(&self) -> Arc<ArrayNode> {
        self.values.node.lock().clone()
    }

    /// Another view of the same values.
    pub(super) fn with_layout(&self, layout: Layout) -> Self {
        Self { values: self.values.clone(), layout, ..*self }
    }

    /// The view as an operand, given its node and a layout over the same values.
    pub(super) fn term(&self, node: Arc<ArrayNode>, layout: Layout) -> Term {
        if node.dtype == self.dtype {
            Term::Node(node, layout)
        } else {
            Term::Reinterpreted(node, layout, self.dtype)
        }
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The distance from one index to the next on each axis, in values.
    pub fn strides(&self) -> &[isize] {
        &self.layout.strides
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// The number of values.
    pub fn size(&self) -> usize {
        self.layout.len()
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The runtime that holds the values.
    pub fn runtime(&self) -> &Runtime {
        &self.values.runtime
    }
}

/// Resolves an axis among `count`, where a negative one counts from the end.
pub(super) fn axis_of(axis: isize, count: usize) -> Result<usize> {
    match if axis < 0 { count.checked_add_signed(axis) } else { Some(axis.unsigned_abs()) } {
        Some(index) if index < count => Ok(index),
        _ => bail!(Index: "axis {axis} is out of bounds for an array of {count} axes"),
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({}{:?})", self.dtype(), self.shape())
    }
}
