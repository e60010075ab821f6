//! Reads the log through which a Python kernel prints and reports its failures.

use std::sync::Arc;

use cuready_jit::log::Messages;

use crate::{Error, Result};

/// Takes what a kernel has printed.
pub type Print = Arc<dyn Fn(&str) -> Result<()> + Send + Sync>;

/// Turns what a kernel has left in its log into output, and into an exception.
#[derive(Clone)]
pub struct LogReader {
    pub messages: Messages,
    pub print: Print,
}

impl LogReader {
    pub fn read(&self, log: &[u64]) -> Result<()> {
        let printed = self.messages.printed(log);
        if !printed.is_empty() {
            (self.print)(&printed)?;
        }
        self.messages.failure(log).map_or(Ok(()), |failure| Err(Error::Callback(Box::new(failure))))
    }
}
