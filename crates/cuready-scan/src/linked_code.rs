//! The GPU code that a program has in the libraries that it links, as GROMACS has in `libgromacs`.

use std::fs::File;
use std::path::Path;

use cuready_catalogue::libraries::{Library, Origin, is_cuda_library};
use cuready_loader::Loader;
use cuready_model::inventory::Inventory;
use cuready_model::path::file_name;
use object::read::elf::FileHeader;
use object::read::pe::PeFile64;
use object::{Endianness, ReadCache, elf};
use rayon::prelude::*;

use crate::{Progress, folder, item};

/// Adds the libraries that the loader would load for a program, on the current rayon pool. The
/// inventory must be the scan of that file. `is_scanned` says, of a library's real path, whether the
/// caller scans it anyway.
///
/// NVIDIA's libraries are large, and support more GPUs than the programs that call them. So they are
/// scanned only where there is no other GPU code.
pub fn add_linked_code(
    inventory: &mut Inventory,
    is_scanned: impl Fn(&Path) -> bool,
    progress: &Progress,
) {
    let has_code =
        |inventory: &Inventory| inventory.binaries.iter().any(|file| !file.code.is_empty());
    let is_loadable =
        matches!(&inventory.loadable_files[..], [(path, _)] if *path == inventory.target);
    let loader = Loader::here();
    // Whoever names a library with kernels asks about that library.
    if !is_loadable || (has_code(inventory) && loader.is_library(&inventory.target)) {
        return;
    }
    let Ok(map) = loader.load(&inventory.target) else { return };
    let nvidias = |path: &str| Library::of_file(file_name(path));
    let is_for_programs = |path: &&str| {
        nvidias(path)
            .is_none_or(|library| !matches!(library.origin, Origin::Driver | Origin::Accessory))
    };
    let libraries = map.files().skip(1).filter(is_for_programs);
    let (scanned, libraries): (Vec<_>, Vec<_>) =
        libraries.partition(|path| is_scanned(Path::new(path)));
    let (own, of_nvidia): (Vec<_>, Vec<_>) =
        libraries.into_iter().partition(|path| nvidias(path).is_none());

    let scan = |paths: Vec<&str>| {
        let scan_one = |path| folder::scan_file(Path::new(path), progress);
        item::finish("", paths.into_par_iter().flat_map_iter(scan_one).collect())
    };
    // Searching every system library would take longer than scanning the program does.
    let calls_cuda = |path| {
        loader.needs(path).is_some_and(|needs| needs.iter().any(|name| is_cuda_library(name)))
    };
    inventory.absorb(scan(
        own.into_iter().filter(|path| calls_cuda(path) || has_fatbin(path)).collect(),
    ));
    if !has_code(inventory) && scanned.is_empty() {
        inventory.absorb(scan(of_nvidia));
    }
}

/// Whether a 64-bit ELF file or DLL has a section of GPU code. Only its section table is read.
fn has_fatbin(path: &str) -> bool {
    let look = || {
        let file = &ReadCache::new(File::open(path).ok()?);
        if cfg!(windows) {
            let sections = PeFile64::parse(file).ok()?.section_table();
            return sections.iter().find(|section| &section.name == b".nv_fatb").map(drop);
        }
        let header = elf::FileHeader64::<Endianness>::parse(file).ok()?;
        let endian = header.endian().ok()?;
        header.sections(endian, file).ok()?.section_by_name(endian, b".nv_fatbin").map(drop)
    };
    look().is_some()
}
