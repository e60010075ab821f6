//! Rewrites the GPU code in PTX, fatbins, programs, libraries, jars and wheels so that it runs on
//! another GPU or driver, or says why that cannot be done soundly. `docs/repair.md` has the rules.
//!
//! Repairing goes down in steps: a target ([`Order::plan`]), a file, a container, a PTX module.

mod archive;
mod assembler;
mod binary;
mod container;
mod elf;
mod hazard;
mod lowering;
mod obstacle;
mod plan;
mod remarks;
mod scratch;
mod step;
mod table;
mod text;
mod tree;

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;

pub use assembler::Assemblers;
use obstacle::Obstacle;
pub use plan::{Order, Plan};
pub use step::{Action, Check, Step};

/// Counters of modules, which another thread can watch.
#[derive(Debug, Default)]
pub struct Progress {
    /// Those found not to fit, so far.
    pub total: AtomicU64,
    /// Those dealt with.
    pub done: AtomicU64,
}

/// What was done to some code, and what to beware of.
#[derive(Default)]
struct Mended {
    steps: Vec<Step>,
    hazards: Vec<hazard::Hazard>,
}

fn read_span(file: &File, span: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (span.end - span.start) as usize];
    file.read_exact_at(&mut bytes, span.start).map(|()| bytes)
}

fn copy_span(file: &File, span: Range<u64>, out: &mut impl Write) -> io::Result<()> {
    const PIECE: u64 = 1 << 20;
    let mut starts = span.clone().step_by(PIECE as usize);
    starts.try_for_each(|at| out.write_all(&read_span(file, at..span.end.min(at + PIECE))?))
}

/// C++ names run to thousands of characters.
fn shortened(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((at, _)) => format!("{}...", &text[..at]),
        None => text.to_owned(),
    }
}
