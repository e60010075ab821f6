//! Where the loader finds the driver's libraries, and where CUDA libraries lie that it does not.

use cuready_catalogue::libraries::{JIT_COMPILER, LIBCUDA_HERE, NVML_HERE};
use cuready_loader::{Loader, Root};
use cuready_model::host::{Libraries, UnsearchedFolder};
use cuready_model::loader::Source;
use cuready_model::path::path_text;

use crate::{toolkit_search, variable};

/// Where container runtimes, WSL, NixOS and JetPack put the driver's libraries, sometimes without
/// telling the loader.
const DRIVER_FOLDERS: [&str; 4] = [
    "/usr/local/nvidia/lib64",
    "/usr/lib/wsl/lib",
    "/run/opengl-driver/lib",
    "/usr/lib/aarch64-linux-gnu/tegra",
];

pub(crate) fn read(loader: &Loader, root: &Root) -> Libraries {
    let mut program = loader.plain_program();
    program.open_driver();
    let [libcuda, nvml] = [LIBCUDA_HERE, NVML_HERE].map(|name| program.open(name, "").clone());
    // On Windows the driver loads its compiler from a folder of its own.
    let jit_compiler = (!cfg!(windows)).then(|| program.open(JIT_COMPILER, "").clone());
    // If only the host's etc/ is mounted, an entry in the loader's cache is the only sign of libcuda.
    let is_in_root = || {
        let lookup = Loader::of(root).find(LIBCUDA_HERE);
        lookup.loaded().is_some()
            || lookup.skipped.iter().any(|file| file.source == Source::Cache && !root.exists("usr"))
    };
    Libraries {
        is_libcuda_only_in_root: libcuda.winner.is_none() && is_in_root(),
        libcuda,
        nvml,
        jit_compiler: jit_compiler.unwrap_or_default(),
        unsearched_folders: unsearched_folders(loader),
    }
}

/// The folders with CUDA libraries that the loader does not search. The candidates are the folders on
/// `PATH`, those of the toolkits, and the usual ones of the driver.
pub fn unsearched_folders(loader: &Loader) -> Vec<UnsearchedFolder> {
    // On Windows the loader does search `PATH`.
    let path = variable("PATH").filter(|_| !cfg!(windows)).unwrap_or_default();
    // Listing every folder of programs would be slow, above all on WSL.
    let on_path = path.split(':').map(|folder| folder.trim_end_matches('/'));
    let on_path = on_path.filter(|folder| folder.contains("lib") && !folder.ends_with("bin"));
    let toolkits = toolkit_search::library_folders().map(path_text);
    let of_driver = DRIVER_FOLDERS.map(str::to_owned).into_iter().filter(|_| !cfg!(windows));
    let folders = (on_path.map(|folder| (folder.to_owned(), true)))
        .chain(toolkits.chain(of_driver).map(|folder| (folder, false)));
    let mut seen = Vec::new();
    let unsearched = |(folder, is_on_path): (String, bool)| {
        let real = std::fs::canonicalize(&folder).ok().filter(|real| !seen.contains(real))?;
        seen.push(real);
        let names: Vec<_> = loader.cuda_libraries_in(&folder).into_iter().collect();
        let is_found = |name: &String| {
            let real = Root::default().real(format!("{folder}/{name}")).unwrap_or_default();
            let lookup = loader.find(name);
            let mut found = lookup.winner.iter().chain(&lookup.shadowed);
            found.any(|candidate| real.as_os_str() == candidate.real_path.as_str())
        };
        (!names.is_empty() && !names.iter().any(is_found)).then_some(UnsearchedFolder {
            folder,
            is_on_path,
            names,
        })
    };
    folders.filter_map(unsearched).collect()
}
