//! Binary search, with a thread for each value.

use super::order::key;
use super::{Kernel, Launch, thread_in_grid};
use crate::DType::{self, I64};
use crate::maths::Real;
use crate::ptx::code::Code;

/// Finds where values would go in a sorted table.
#[derive(Clone, Copy, Debug)]
pub struct Search {
    /// The type of the table and of the values.
    pub dtype: DType,
    /// The table's address and its length.
    pub table: (u64, usize),
    /// The values' address and their number, which is not zero.
    pub values: (u64, usize),
    /// Whether a value goes after its equals, and not before them.
    pub is_after_equals: bool,
    /// The address of an `I64` for each value.
    pub out: u64,
}

impl Search {
    /// The kernel that does it.
    pub fn launch(&self) -> Launch {
        let ((table, len), (values, count)) = (self.table, self.values);
        let words =
            [table, len as u64, values, count as u64, self.is_after_equals.into(), self.out];
        Kernel::Search(self.dtype).on_threads(count, &words)
    }
}

pub(super) fn write(code: &Code, dtype: DType) {
    let ([table, len, values, count, is_after_equals, out], index) =
        (code.words(), thread_in_grid(code));
    code.leave_if(count.le(index));
    let [table, values] = [table, values].map(|start| start.global(dtype.bits_type()));
    let wanted = key(values.at(index).load(), dtype);
    let (low, high) = (code.constant(I64, 0), len.copied());
    code.repeat(
        || low.lt(high),
        || {
            let middle = (low + high) >> 1;
            let found = key(table.at(middle).load(), dtype);
            let is_passed = found.lt(wanted) | found.eq(wanted) & is_after_equals.gt(0);
            low.assign(low.unless(is_passed, middle + 1));
            high.assign(middle.unless(is_passed, high));
        },
    );
    out.global(I64).at(index).store(low);
}
