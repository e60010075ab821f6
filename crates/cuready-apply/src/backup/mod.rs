//! Saves an environment's files, and puts them back.
//!
//! A backup is a folder of:
//!
//! - `links`, with a hard link to each file. That costs no space, and installers replace a file by
//!   removing it first, which leaves the link's content alone.
//! - `copies`, with the content of each small file and of each that cannot be linked. Small files
//!   are the ones that get rewritten in place, which changes a link too: pip does that to
//!   `easy-install.pth`, conda to its `history`, and editors to source files.
//! - `manifest.json`, which lists the files, folders and symbolic links. A file's size and time
//!   there tell whether its link still has the saved content.
//! - `reserve`, which holds disk space for the folders that a restore has to make.
//!
//! A restore only reads the backup and compares it with what is there, so it can be started again
//! after being killed.

mod attributes;
mod contents;
mod manifest;
mod restore;
mod save;
mod scope;
mod set_aside;

pub use manifest::saved_at;
pub use restore::{Occasion, Restored, restore};
pub use save::save;

const RESERVE: &str = "reserve";

/// Whether Python makes this file again by itself.
fn is_bytecode_cache(path: &std::path::Path) -> bool {
    path.extension().is_some_and(|ending| ending == "pyc")
        && path.parent().is_some_and(|folder| folder.ends_with("__pycache__"))
}
