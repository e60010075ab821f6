//! Where an optional library is kept once it is open.

use std::sync::{Mutex, OnceLock};

/// A library's handle on one GPU. It is looked for when it is first needed, and holds `None` if no
/// file fits, or once a call has failed.
pub struct Slot<T>(pub OnceLock<Mutex<Option<T>>>);

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}
