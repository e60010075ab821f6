//! Some rows of a dataset, on the host or on a GPU.

use std::collections::HashMap;
use std::sync::Arc;

use cuready_expr::Part;

use crate::bytes::Rope;
use crate::cuda::Allocation;

/// The bytes of one part of a column of a batch. Nothing writes to them while they are shared.
#[derive(Clone)]
pub enum ColumnData<'a> {
    Host(Rope<'a>),
    Device(Arc<Allocation>),
}

impl ColumnData<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Host(bytes) => bytes.len(),
            Self::Device(allocation) => allocation.len(),
        }
    }
}

#[derive(Clone)]
pub struct Batch<'a> {
    pub rows: usize,
    pub columns: HashMap<Part, ColumnData<'a>>,
}

impl<'a> Batch<'a> {
    /// The data of these parts, in order.
    pub fn parts(&self, wanted: &[Part]) -> Vec<ColumnData<'a>> {
        wanted.iter().map(|part| self.columns[part].clone()).collect()
    }
}
