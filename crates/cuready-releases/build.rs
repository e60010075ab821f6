//! Compresses each package's file in `data`, and lists them for the library to include.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use flate2::Compression;
use flate2::write::DeflateEncoder;

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=data");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let mut files: Vec<PathBuf> =
        Path::new("data").read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    files.retain(|file| file.extension().is_some_and(|ending| ending == "jsonl"));
    files.sort();
    let mut list = String::new();
    for file in &files {
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        let mut packed = DeflateEncoder::new(Vec::new(), Compression::best());
        packed.write_all(&fs::read(file)?)?;
        fs::write(out.join(&*name), packed.finish()?)?;
        list += &format!("Packed::new({name:?}, include_bytes!({name:?})),");
    }
    let count = files.len();
    fs::write(out.join("table.rs"), format!("static TABLE: [Packed; {count}] = [{list}];"))
}
