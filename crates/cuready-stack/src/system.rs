//! What the packages need of the system around them: the interpreter, compilers and settings.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use cuready_catalogue::stack::is_match;
use cuready_catalogue::stack::settings::{SETTINGS, SettingKind};
use cuready_catalogue::stack::tools::{BUNDLED_TOOLKITS, ToolUser};
use cuready_host::toolkit_search;
use cuready_loader::{Root, on_path};
use cuready_model::path::{file_name, path_text};
use cuready_model::stack::{Member, MissingTool, Python, Tool};

use cuready_scan::Interpreter;

use crate::files::Files;

const LIBDEVICE: &str = "nvvm/libdevice/libdevice.10.bc";
/// Debian's package of the toolkit has a layout of its own.
const DEBIAN_LIBDEVICE: &str = "/usr/lib/nvidia-cuda-toolkit/libdevice/libdevice.10.bc";

fn variable(name: &str) -> Option<String> {
    Some(env::var_os(name)?.to_string_lossy().into_owned())
}

/// The `3.12` of `python3.12`.
fn version_in(name: &str) -> Option<&str> {
    name.strip_prefix("python").filter(|rest| rest.starts_with("3.") && rest.len() <= 5)
}

/// The `3.12` of the `python312.dll` that is beside the interpreter, or beside the one that it starts.
fn version_on_windows(program: &Path) -> Option<String> {
    let prefix = cuready_os::python::prefix_of_program(program)?;
    let home =
        cuready_os::python::venv_setting(prefix, "home").map_or(prefix.into(), PathBuf::from);
    let minor =
        |name: &String| name.strip_prefix("python3")?.strip_suffix(".dll")?.parse::<u32>().ok();
    Some(format!("3.{}", Root::default().list(home).iter().find_map(minor)?))
}

pub fn python(Interpreter { program, folders, is_active }: Interpreter) -> Option<Python> {
    let program = program?;
    let is_site =
        |folder: &&PathBuf| folder.ends_with("site-packages") || folder.ends_with("dist-packages");
    let site = folders.iter().find(is_site).map(path_text);
    let real = program.canonicalize().map(path_text).unwrap_or_default();
    // An environment with a copy of the interpreter has the version in the name of its folder.
    let folders = program.ancestors().nth(2).map(|prefix| Root::default().list(prefix.join("lib")));
    let names = [file_name(&real)].into_iter().chain(folders.iter().flatten().map(String::as_str));
    let version = names.filter_map(version_in).next().map(str::to_owned);
    let version = if cfg!(windows) { version_on_windows(&program) } else { version };
    Some(Python { path: path_text(&program), version, site, is_active })
}

pub fn variables(members: &[Member]) -> BTreeMap<String, String> {
    let is_read = |pattern| members.iter().any(|member| is_match(pattern, &member.package.name));
    let settings = SETTINGS.iter().filter(|setting| is_read(setting.distribution));
    settings
        .filter_map(|setting| Some((setting.name.to_owned(), variable(setting.name)?)))
        .collect()
}

pub fn python_path() -> Vec<String> {
    let list = variable("PYTHONPATH").unwrap_or_default();
    env::split_paths(&list).map(path_text).filter(|folder| !folder.is_empty()).collect()
}

pub fn interfaces(variables: &BTreeMap<String, String>, root: &Root) -> Vec<String> {
    let is_asked = SETTINGS.iter().any(|setting| {
        setting.kind == SettingKind::Interfaces && variables.contains_key(setting.name)
    });
    if is_asked { cuready_host::interface_names(root) } else { Vec::new() }
}

/// The release of the glibc that Python loads, by the newest version among its symbols.
pub fn glibc_minor(files: &Files) -> Option<u32> {
    let table = files.loader.symbols(&files.new_process().open("libc.so.6", "").loaded()?.path)?;
    table.versions.iter().filter_map(|name| name.strip_prefix("GLIBC_2.")?.parse().ok()).max()
}

pub fn missing_tools(
    members: &[Member],
    python: Option<&Python>,
    sites: &[PathBuf],
) -> Vec<MissingTool> {
    let mut missing = Vec::new();
    let toolkits = LazyCell::new(|| toolkits(python, sites));
    for Member { package, .. } in members {
        let Some(user) = ToolUser::of(&package.name) else { continue };
        let mut add = |tool, expected_at| {
            missing.push(MissingTool { package: Arc::clone(package), tool, expected_at });
        };
        // Triton for Windows brings a C compiler of its own.
        if user.builds_c_module && !cfg!(windows) {
            let named = variable("CC");
            if !named
                .as_deref()
                .map_or_else(|| has_program("gcc") || has_program("clang"), has_program)
            {
                add(Tool::CCompiler, named);
            }
            if let Some(header) = python.and_then(header).filter(|header| !header.is_file()) {
                add(Tool::PythonHeaders, Some(path_text(header)));
            }
        }
        let has = |file: &str| toolkits.iter().any(|toolkit| toolkit.join(file).is_file());
        if user.needs_ptxas
            && !has_program("ptxas")
            && !has(&format!("bin/ptxas{}", env::consts::EXE_SUFFIX))
        {
            add(Tool::Ptxas, None);
        }
        if user.needs_libdevice && !has(LIBDEVICE) && !Path::new(DEBIAN_LIBDEVICE).is_file() {
            add(Tool::Libdevice, None);
        }
    }
    missing
}

fn has_program(name: &str) -> bool {
    if name.contains('/') { Path::new(name).is_file() } else { on_path(name).is_some() }
}

/// Where `Python.h` belongs: in the installation that a virtual environment was made from.
fn header(python: &Python) -> Option<PathBuf> {
    let program = Path::new(&python.path);
    let config = fs::read_to_string(program.ancestors().nth(2)?.join("pyvenv.cfg"));
    let config = config.unwrap_or_default();
    let home = config.lines().find_map(|line| line.strip_prefix("home = "));
    let real = program.canonicalize().ok()?;
    let is_copy = !program.is_symlink();
    let bin = home.filter(|_| is_copy).map(Path::new).or(real.parent())?;
    let prefix = bin.parent().filter(|_| bin.ends_with("bin"))?;
    Some(prefix.join(format!("include/python{}/Python.h", python.version.as_ref()?)))
}

/// The folders in which XLA and Numba look for the toolkit's files.
fn toolkits(python: Option<&Python>, sites: &[PathBuf]) -> Vec<PathBuf> {
    let flags = variable("XLA_FLAGS").unwrap_or_default();
    let flagged =
        flags.split_whitespace().filter_map(|flag| flag.strip_prefix("--xla_gpu_cuda_data_dir="));
    let named = flagged
        .map(str::to_owned)
        .chain(["CUDA_DIR", "CUDA_ROOT"].into_iter().filter_map(variable));
    let programs = ["nvcc", "ptxas"].into_iter().filter_map(on_path);
    let programs = programs.filter_map(|program| Path::new(&program).canonicalize().ok());
    let programs = programs.chain(python.map(|python| PathBuf::from(&python.path)));
    let prefixes = programs.filter_map(|program| Some(program.ancestors().nth(2)?.to_owned()));
    // Only Triton uses the copies that it brings.
    let usual = toolkit_search::folders(sites).into_iter().map(|folder| folder.path);
    let usual = usual.filter(|folder| !folder.ends_with("backends/nvidia"));
    let bundled = sites.iter().flat_map(|site| BUNDLED_TOOLKITS.map(|folder| site.join(folder)));
    named.map(PathBuf::from).chain(prefixes).chain(usual).chain(bundled).collect()
}
