//! Which Python the user means: the active one, or the one at a path.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use cuready_os::programs;
use cuready_os::python::{
    interpreter, portable_path_file, prefix_of_program, prefix_of_site, site_packages, venv_setting,
};

use super::files::{entries, name_of};
use super::search_path::folders_in_pth;

const INTERPRETER_DEADLINE: Duration = Duration::from_secs(10);
/// Wrappers, `.pth` files and distributions' patches all shape the path, so only Python knows it.
const QUESTION: &str = "import sys; print(sys.executable, *sys.path, sep='\\n')";
/// Where applications for Windows keep a Python of their own: ComfyUI, Fooocus and their kin, Forge,
/// and text-generation-webui.
const BUNDLED: [&str; 4] =
    ["python_embeded", "python_embedded", "system/python", "installer_files/env"];
/// The names of Python on `PATH`. On Windows `python3` is often only a link to the Store.
const NAMES: [&str; 2] = if cfg!(windows) { ["python", "py"] } else { ["python3", "python"] };

/// A Python, with the folders of its packages.
#[derive(Clone, Debug, Default)]
pub struct Interpreter {
    /// The program. A bare folder of packages has none.
    pub program: Option<PathBuf>,
    /// Its search path, without `PYTHONPATH` unless the interpreter was asked.
    pub folders: Vec<PathBuf>,
    /// Whether a plain `pip` or `python` in the user's shell is this environment's.
    pub is_active: bool,
}

/// Why a path is not a Python environment.
#[derive(Debug, thiserror::Error)]
pub enum NotAnEnvironment {
    /// Nothing is there.
    #[error("no such file or folder")]
    Missing,
    /// It is a file that is not a Python, or one that does not start.
    #[error("this is not a Python interpreter that starts")]
    NotPython,
    /// It is a folder without an interpreter or packages.
    #[error("this folder holds no Python environment and no installed packages")]
    Empty,
}

impl Interpreter {
    /// The activated environment, or else the Python of the application whose folder we are in, or else
    /// the first one on `PATH`.
    ///
    /// `own_site` is where cuready itself is installed. If uvx or pipx made that environment, it is
    /// never the one that the user means, and the project's `.venv` comes first.
    pub(super) fn active(own_site: Option<&Path>) -> Option<Self> {
        let is_tool = own_site.and_then(prefix_of_site).is_some_and(is_tool_environment);
        let project = || is_tool.then(project_environment).flatten();
        let activated = activated_prefix().and_then(|prefix| Self::of_prefix(&prefix));
        activated.map(Self::activated).or_else(bundled_here).or_else(project).or_else(Self::on_path)
    }

    /// The environment to judge as a whole. Where none is activated, cuready's own or the project's
    /// is more likely to be meant than the system's Python.
    pub(super) fn likeliest(own_site: Option<&Path>) -> Option<Self> {
        let own = own_site
            .and_then(prefix_of_site)
            .filter(|prefix| prefix.join("pyvenv.cfg").is_file() && !is_tool_environment(prefix));
        let unactivated =
            || own.and_then(Self::of_prefix).or_else(bundled_here).or_else(project_environment);
        activated_prefix().is_none().then(unactivated).flatten().or_else(|| Self::active(own_site))
    }

    /// The environment of an interpreter, a prefix, a project with `.venv`, or a folder of packages.
    pub(super) fn at(path: &Path) -> Result<Self, NotAnEnvironment> {
        let path = &std::path::absolute(path).map_err(|_| NotAnEnvironment::Missing)?;
        let mut found = if path.is_dir() {
            let prefixes = [path, &path.join(".venv")].map(|prefix| prefix.to_owned());
            let mut prefixes = prefixes.into_iter().chain(prefix_of_site(path).map(Path::to_owned));
            let found =
                prefixes.find_map(|prefix| Self::of_prefix(&prefix)).or_else(|| bundled_in(path));
            found.or_else(|| Self::of_packages(path)).ok_or(NotAnEnvironment::Empty)?
        } else if path.exists() {
            // Any other program would be started with arguments that it does not expect.
            let is_python =
                name_of(path).starts_with("python") || name_of(path).starts_with("pypy");
            is_python.then(|| Self::ask(path)).flatten().ok_or(NotAnEnvironment::NotPython)?
        } else {
            return Err(NotAnEnvironment::Missing);
        };
        let prefix = found.program.as_deref().and_then(prefix_of_program);
        let real = |prefix: &Path| prefix.canonicalize().ok();
        let activated = activated_prefix().as_deref().and_then(real);
        found.is_active = activated.is_some() && activated == prefix.and_then(real);
        Ok(found)
    }

    /// The environment that a folder of packages belongs to.
    pub(super) fn of_site(site: &Path) -> Option<Self> {
        Self::of_prefix(prefix_of_site(site)?)
    }

    /// Whether the folder is one of its own.
    pub(super) fn has(&self, folder: &Path) -> bool {
        self.folders.iter().any(|own| own.canonicalize().ok() == folder.canonicalize().ok())
    }

    /// Whether it is a portable Python for Windows, whose search path is fixed by a file beside it.
    pub(super) fn is_portable(&self) -> bool {
        let prefix = self.program.as_deref().and_then(Path::parent);
        prefix.and_then(portable_path_file).is_some()
    }

    fn activated(self) -> Self {
        Self { is_active: true, ..self }
    }

    fn on_path() -> Option<Self> {
        programs_on_path().find_map(|program| Self::ask(&program)).map(Self::activated)
    }

    /// Its Python is started only where the folders do not show the whole path.
    fn of_prefix(prefix: &Path) -> Option<Self> {
        let program = interpreter(prefix);
        let mut folders = site_packages(prefix);
        folders.extend(portable_path_file(prefix).iter().flat_map(|file| folders_in_pth(file)));
        if folders.is_empty() || shares_system_packages(prefix) {
            let asked = program.as_deref().and_then(Self::ask);
            folders.extend(asked.into_iter().flat_map(|python| python.folders));
        }
        (!folders.is_empty()).then_some(Self { program, folders, is_active: false })
    }

    /// A folder that `pip install --target` filled.
    fn of_packages(folder: &Path) -> Option<Self> {
        let has_packages = entries(folder).iter().any(|path| name_of(path).ends_with(".dist-info"));
        has_packages.then(|| Self { folders: vec![folder.to_owned()], ..Self::default() })
    }

    fn ask(program: &Path) -> Option<Self> {
        let answer = ask(program, QUESTION)?;
        let mut paths = answer.lines().map(PathBuf::from);
        let program = paths.next().filter(|path| path.is_absolute());
        let folders = paths.filter(|path| path.is_absolute()).collect();
        Some(Self { program, folders, is_active: false })
    }
}

fn activated_prefix() -> Option<PathBuf> {
    let prefixes =
        ["VIRTUAL_ENV", "CONDA_PREFIX"].iter().filter_map(env::var_os).map(PathBuf::from);
    prefixes
        .filter(|prefix| !prefix.as_os_str().is_empty())
        .find(|prefix| !is_tool_environment(prefix))
}

/// The `.venv` in the working folder or above it, which is where uv keeps a project's environment.
fn project_environment() -> Option<Interpreter> {
    let here = env::current_dir().ok()?;
    let mut prefixes = here.ancestors().map(|folder| folder.join(".venv"));
    Interpreter::of_prefix(&prefixes.find(|prefix| prefix.join("pyvenv.cfg").is_file())?)
}

/// The Python that the application in this folder has brought along.
fn bundled_in(folder: &Path) -> Option<Interpreter> {
    let mut prefixes = BUNDLED.iter().filter(|_| cfg!(windows)).map(|name| folder.join(name));
    Interpreter::of_prefix(&prefixes.find(|prefix| interpreter(prefix).is_some())?)
}

fn bundled_here() -> Option<Interpreter> {
    env::current_dir().ok()?.ancestors().find_map(bundled_in)
}

/// Whether uv or pipx made this environment to run one tool. `uvx` keeps those in its cache.
fn is_tool_environment(prefix: &Path) -> bool {
    let is_in_cache = prefix.canonicalize().is_ok_and(|real| {
        real.parent().is_some_and(|folder| name_of(folder).starts_with("archive-v"))
    });
    is_in_cache
        || ["uv-receipt.toml", "pipx_metadata.json"].iter().any(|name| prefix.join(name).exists())
}

/// `uvx` puts its own environment first on `PATH`, so that one is passed over.
fn programs_on_path() -> impl Iterator<Item = PathBuf> {
    let mut folders = programs::path_folders();
    folders.retain(|folder| !folder.parent().is_some_and(is_tool_environment));
    let first = move |name| folders.iter().find_map(|folder| programs::in_folder(folder, name));
    NAMES.into_iter().filter_map(first)
}

fn shares_system_packages(prefix: &Path) -> bool {
    venv_setting(prefix, "include-system-site-packages").is_some_and(|value| value == "true")
}

/// What the active environment's Python prints for this code, which should import only built-in modules.
pub fn ask_python(code: &str) -> Option<String> {
    let own =
        activated_prefix().map_or_else(|| bundled_here()?.program, |prefix| interpreter(&prefix));
    own.into_iter().chain(programs_on_path()).find_map(|python| ask(&python, code))
}

fn ask(python: &Path, code: &str) -> Option<String> {
    // On Windows, Python would write to a file in the system's code page.
    let mut command = Command::new(python);
    command.args(cfg!(windows).then_some("-Xutf8")).args(["-B", "-c", code]);
    let (_, output) =
        cuready_os::output_within(&mut command, Instant::now() + INTERPRETER_DEADLINE)?;
    Some(output).filter(|text| !text.is_empty())
}
