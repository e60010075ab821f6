//! What the worker's script lends to this module: its request, the user's files, and a way to reply.

#![allow(unsafe_code)]

use std::io::{self, Read};

use cuready_scan::ReaderAt;
use serde::Deserialize;

/// The index under which the request is read, as if it were a file.
const REQUEST: i32 = -1;

#[link(wasm_import_module = "worker")]
unsafe extern "C" {
    /// Copies up to `len` bytes, and returns how many. That is negative if the file cannot be read.
    fn read_file(index: i32, offset: f64, into: *mut u8, len: usize) -> isize;
    fn send_reply(json: *const u8, len: usize);
}

/// A file that the user chose, or the text that they pasted.
#[derive(Clone, Deserialize)]
pub struct LentFile {
    index: i32,
    pub name: String,
    pub size: u64,
}

impl LentFile {
    /// Reads it from its start.
    pub fn stream(&self) -> impl Read + use<> {
        Stream { index: self.index, offset: 0 }
    }
}

impl ReaderAt for LentFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        Stream { index: self.index, offset }.read(buffer)
    }
}

struct Stream {
    index: i32,
    offset: u64,
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // SAFETY: the script writes at most `len` bytes, at this address.
        let len =
            unsafe { read_file(self.index, self.offset as f64, buffer.as_mut_ptr(), buffer.len()) };
        let len = usize::try_from(len).map_err(|_| {
            io::Error::other("the browser cannot read it; it may be a folder, or have changed")
        })?;
        self.offset += len as u64;
        Ok(len)
    }
}

pub fn request() -> impl Read {
    Stream { index: REQUEST, offset: 0 }
}

pub fn send(json: &str) {
    // SAFETY: the script copies these bytes before it returns.
    unsafe { send_reply(json.as_ptr(), json.len()) }
}
