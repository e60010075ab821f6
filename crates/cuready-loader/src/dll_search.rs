//! The folders in which Windows looks for a DLL, in its order.
//!
//! The orders are those of Microsoft's "Dynamic-link library search order", for a desktop program
//! with the safe search mode on, which is the default.

use std::env;
use std::path::Path;

use cuready_model::loader::{DllFolder, Source};
use cuready_model::path::{file_name, path_text};
use cuready_os::python;

use crate::Loader;

/// What the search for a DLL depends on besides its name.
#[derive(Clone, Copy, Default)]
pub(crate) struct DllRequest<'a> {
    /// The folder of the process's program.
    pub program: Option<&'a str>,
    /// The folder of the library that was opened by its path, and that this one is needed for.
    pub library: Option<&'a str>,
    /// The folders that the process has added.
    pub added: &'a [String],
    /// Whether `PATH` and the working folder are left out, as when Python imports a module.
    pub is_restricted: bool,
}

impl Loader {
    pub(crate) fn dll_folders(&self, request: DllRequest) -> Vec<(String, Source)> {
        let mut folders = Vec::new();
        let mut add = |folder: &Path, step| {
            folders.push((self.absolute(&path_text(folder)), Source::Dll(step)));
        };
        request.library.inspect(|folder| add(folder.as_ref(), DllFolder::Library));
        request.program.inspect(|folder| add(folder.as_ref(), DllFolder::Program));
        request.added.iter().for_each(|folder| add(folder.as_ref(), DllFolder::Added));
        add(&self.windows_folder.join("System32"), DllFolder::System);
        if !request.is_restricted {
            add(&self.windows_folder.join("System"), DllFolder::System);
            add(&self.windows_folder, DllFolder::System);
            // Without a program the question is about the machine, wherever cuready was started.
            request.program.inspect(|_| add(".".as_ref(), DllFolder::Working));
            let on_path = env::split_paths(&self.library_path);
            let on_path = on_path.filter(|folder| !folder.as_os_str().is_empty());
            on_path.for_each(|folder| add(&folder, DllFolder::Path));
        }
        folders
    }
}

/// The Python that this program starts, if it is the launcher in a virtual environment.
pub(crate) fn python_behind(program: &str) -> Option<String> {
    let name = Some(file_name(program)).filter(|name| name.starts_with("python"))?;
    let home = python::venv_setting(python::prefix_of_program(program.as_ref())?, "home")?;
    Some(Path::new(&home).join(name)).filter(|python| python.is_file()).map(path_text)
}

/// The folders that conda's Python adds to the search as it starts, given its own folder.
pub(crate) fn added_by_conda(prefix: &str) -> Vec<String> {
    let is_conda = Path::new(prefix).join("conda-meta").is_dir();
    let folders = ["Library/bin", "Library/bin/x64", "Library/mingw-w64/bin", "Library/usr/bin"];
    folders.iter().filter(|_| is_conda).map(|folder| format!("{prefix}/{folder}")).collect()
}
