//! The driver's compiler for PTX, in a child of its own.

use std::io::{self, Read, Seek, Write};

use cuready_driver::{CallError, Context, Libcuda, LoadError};
use cuready_model::host::Interruption;
use serde::{Deserialize, Serialize};

use super::Collector;
use super::child::{calling, report};

/// What became of one module.
#[derive(Debug, Default, Serialize, Deserialize)]
pub enum Compiled {
    /// The file now holds the cubin.
    Done,
    /// The error, and the compiler's log.
    Refused(CallError, String),
    /// No context could be had, or the child did not finish.
    #[default]
    Unable,
}

impl Collector for Compiled {
    type Event = Self;

    fn on_call(&mut self, _: Option<usize>, _: String) {}

    fn on_event(&mut self, event: Self) {
        *self = event;
    }

    fn on_interruption(&mut self, _: Interruption) {}
}

/// Standard input is a file of PTX, which is replaced by its cubin.
pub fn serve(gpu: u32) {
    calling("dlopen");
    let compile = || {
        let mut file = cuready_os::file::of_stream(io::stdin()).ok()?;
        let mut text = Vec::new();
        file.read_to_end(&mut text).ok()?;
        let cuda = Libcuda::load(calling).ok()?;
        cuda.init().ok()?;
        let context = Context::open(cuda.device(gpu).ok()?).ok()?;
        Some(match context.compile(&text) {
            Ok(cubin) => {
                file.set_len(0).and(file.rewind()).and(file.write_all(&cubin)).ok()?;
                Compiled::Done
            }
            Err(LoadError { error, log }) => Compiled::Refused(error, log),
        })
    };
    report(compile().unwrap_or_default());
}
