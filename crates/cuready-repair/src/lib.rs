//! Rewrites the GPU code in PTX, fatbins, programs, libraries, jars and wheels so that it runs on
//! another GPU or driver, or says why that cannot be done soundly. `docs/repair.md` has the rules.
//!
//! The work goes from the whole to its parts: a target (`plan`), the zips in it (`nested_zips`), a
//! file (`binary`), a fatbin container (`container`) and one PTX module (`lowering`). Each level
//! returns edits, or an `Obstacle` that says why there are none.

mod archive;
mod assembler;
mod binary;
mod change;
mod container;
mod elf;
mod error;
mod findings;
mod hazard;
mod instruction_table;
mod lowering;
mod nested_zips;
mod obstacle;
mod plan;
mod ptx_text;
mod scratch;

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::atomic::AtomicU64;

use cuready_os::file::FileExt;

pub use assembler::Assemblers;
pub use change::{ChangeKind, ImageChange, Verification};
pub use error::RepairError;
use obstacle::{Attempt, Obstacle};
pub use plan::{RepairPlan, RepairRequest};

/// Counters of modules, which another thread can watch.
#[derive(Debug, Default)]
pub struct RepairProgress {
    /// The modules found so far that need a repair.
    pub total: AtomicU64,
    /// The modules that have been repaired or refused.
    pub done: AtomicU64,
}

/// The changes that were made to some code, and the reasons why it may still misbehave.
#[derive(Default)]
struct ChangeLog {
    changes: Vec<ImageChange>,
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

/// Cuts a text for a message to 200 characters, since C++ names run to thousands.
fn shortened(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((at, _)) => format!("{}...", &text[..at]),
        None => text.to_owned(),
    }
}
