//! Whether arrays share memory.

use std::ops::Range;
use std::sync::Arc;

use super::Array;

pub fn intersect<T: Ord>(a: &Range<T>, b: &Range<T>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Array {
    /// The range of addresses that the view covers, if its values are in memory and it is not
    /// empty.
    pub(super) fn bytes(&self) -> Option<Range<u64>> {
        let (start, span) = (self.node().memory()?.address(), self.layout.span());
        let at = |position: isize| {
            start.wrapping_add_signed((position * self.dtype().size() as isize) as i64)
        };
        (self.size() > 0).then(|| at(span.start)..at(span.end))
    }

    /// Whether two arrays may share memory. Addresses are compared too, because two arrays from
    /// another library can be the same memory.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        match Arc::ptr_eq(&self.values, &other.values) {
            true => {
                let [own, others] = [self, other].map(|array| {
                    let (span, size) = (array.layout.span(), array.dtype().size() as isize);
                    span.start * size..span.end * size
                });
                intersect(&own, &others)
            }
            false => self.bytes().zip(other.bytes()).is_some_and(|(a, b)| intersect(&a, &b)),
        }
    }
}
