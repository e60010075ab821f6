//! N-dimensional arrays that follow NumPy, on a runtime's GPU or on the CPU.
//!
//! ```
//! use cuready_compute::Runtime;
//! use cuready_compute::array::Array;
//!
//! let a = Array::from_slice(&Runtime::shared(), &[1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
//! let sums = ((2.0 * &a)? + 1.0)?.square()?.sum(0)?;
//! assert_eq!(sums.to_vec::<f32>()?, [58.0, 106.0]);
//! # Ok::<(), cuready_compute::Error>(())
//! ```
//!
//! An operation checks its operands at once, and is computed when its result is needed, fused with
//! those around it. The results are as if each had been computed in turn.

mod capture;
mod cpu;
mod create;
mod exchange;
mod layout;
mod matmul;
mod memory;
pub mod nnet;
mod node;
mod ops;
mod pick;
mod plan;
mod random;
mod reduce;
mod session;
mod types;
mod view;
mod window;
mod write;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub use self::capture::Captured;
use self::layout::Layout;
use self::node::Node;
pub use self::ops::Operand;
pub use self::random::Generator;
pub use self::reduce::Axes;
pub(crate) use self::session::{Space, Step};
pub use self::view::Index;
use crate::error::refuse;
use crate::sync::BriefLock;
use crate::{DType, Result, Runtime};

pub(crate) mod bindings {
    pub use super::exchange::{Foreign, Loan, location};
    pub use super::ops::Operation;
}

/// A view of some values. A clone is another view of the same ones, and any thread can use it.
#[derive(Clone)]
pub struct Array {
    values: Arc<Values>,
    layout: Layout,
    /// Whether it comes from `broadcast_to`, even as a part that repeats nothing.
    is_broadcast: bool,
}

/// What an array's views share. Until it is in memory, overwriting it only gives it another node.
struct Values {
    runtime: Runtime,
    dtype: DType,
    node: BriefLock<Arc<Node>>,
}

impl Values {
    fn rename(&self, node: Arc<Node>) {
        node.is_named.store(true, Ordering::Relaxed);
        let old = std::mem::replace(&mut *self.node.lock(), node);
        abandon(&self.runtime, &old);
    }
}

/// Notes that no array has the node any more.
fn abandon(runtime: &Runtime, node: &Arc<Node>) {
    node.is_named.store(false, Ordering::Relaxed);
    runtime.space().iter().for_each(|space| space.adopt(node));
}

impl Drop for Values {
    fn drop(&mut self) {
        abandon(&self.runtime, self.node.get_mut());
    }
}

impl Array {
    fn of(runtime: &Runtime, node: Arc<Node>, layout: Layout) -> Self {
        node.is_named.store(true, Ordering::Relaxed);
        let values =
            Values { runtime: runtime.clone(), dtype: node.dtype, node: BriefLock::new(node) };
        Self { values: Arc::new(values), layout, is_broadcast: false }
    }

    fn node(&self) -> Arc<Node> {
        self.values.node.lock().clone()
    }

    fn viewed(&self, layout: Layout) -> Self {
        Self { values: self.values.clone(), layout, is_broadcast: self.is_broadcast }
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The values from one index to the next, on each axis.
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

    /// Their type.
    pub fn dtype(&self) -> DType {
        self.values.dtype
    }

    /// Where they are.
    pub fn runtime(&self) -> &Runtime {
        &self.values.runtime
    }
}

/// One of so many axes, where -1 is the last.
fn axis_of(axis: isize, count: usize) -> Result<usize> {
    match if axis < 0 { count.checked_add_signed(axis) } else { Some(axis.unsigned_abs()) } {
        Some(index) if index < count => Ok(index),
        _ => refuse!(Index: "axis {axis} is out of bounds for an array of {count} axes"),
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({}{:?})", self.dtype(), self.shape())
    }
}
