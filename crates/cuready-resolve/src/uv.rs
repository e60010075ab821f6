//! Runs `uv pip compile`.

use std::collections::BTreeMap;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cuready_index::{Index, Python};
use cuready_manifest::Locked;
use cuready_os::programs;
use serde_json::json;

use crate::{Error, Request, Result};

/// The variable that names the program, where it is not on `PATH`.
const VARIABLE: &str = "CUREADY_UV";
const NO_SOLUTION: &str = "No solution found";
/// uv's messages call the requirements by this name, as in "the-request depends on torch".
const PROJECT: &str = "the-request";
/// How the lines of uv's log start, and those that only say how it is getting on.
const CHATTER: [&str; 6] = ["DEBUG", "INFO", "TRACE", "WARN", "warning:", "Resolved "];

/// The uv program.
#[derive(Clone, Debug)]
pub struct Uv(PathBuf);

/// One call of uv.
pub(crate) struct Call<'a> {
    pub request: &'a Request,
    /// Packages to require beside the request's, since uv ties only direct requirements to an index.
    pub tied: &'a BTreeMap<String, String>,
    /// The folder for its input and output.
    pub folder: &'a Path,
    /// The URL of a further folder of wheels.
    pub stand_ins: String,
    pub with_dependencies: bool,
}

/// What uv answered.
pub(crate) struct Reply {
    pub packages: Result<Vec<Locked>>,
    /// The requirements, such as `docopt (>=0.6)`, of which it passed over the newest release.
    pub passed_over: Vec<(String, String)>,
}

impl Uv {
    /// Looks in these folders, in which the `uv` package may have put it, and then on `PATH`.
    pub fn find(folders: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        if let Some(program) = env::var_os(VARIABLE).filter(|program| !program.is_empty()) {
            return Ok(Self(program.into()));
        }
        let own = folders.into_iter().find_map(|folder| programs::in_folder(&folder, "uv"));
        own.or_else(|| programs::installed("uv")).map(Self).ok_or(Error::NoUv)
    }

    /// Its path.
    pub fn program(&self) -> &Path {
        &self.0
    }

    pub(crate) fn compile(
        &self,
        call: &Call,
        index: &Index,
        python: Option<&Path>,
    ) -> Result<Reply> {
        let Call { request, folder, .. } = *call;
        let (project, lock) = (folder.join("pyproject.toml"), folder.join("pylock.toml"));
        fs::write(&project, project_text(request, call.tied))?;
        // uv keeps the versions that its output file already has, where they will do.
        fs::write(&lock, preferences_text(request))?;

        let mut command = self.command(index, python, &call.stand_ins)?;
        command.arg(project).arg("--output-file").arg(&lock);
        command.args((!call.with_dependencies).then_some("--no-deps"));
        for (option, variable, lines) in [
            ("constraint", "UV_CONSTRAINT", &request.constraints),
            ("override", "UV_OVERRIDE", &request.overrides),
        ] {
            let own = folder.join(format!("{option}s.txt"));
            fs::write(&own, lines.join("\n"))?;
            // The option would hide the variable.
            let users = env::var(variable).unwrap_or_default();
            let files = users.split_whitespace().map(Path::new);
            for file in files.chain((!lines.is_empty()).then_some(&*own)) {
                command.arg(format!("--{option}")).arg(file);
            }
        }
        tracing::debug!(limits = request.constraints.join(" "), "asking uv");
        let output = command
            .output()
            .map_err(|error| Error::Uv(format!("{}: {error}", self.0.display())))?;

        let log = String::from_utf8_lossy(&output.stderr);
        let packages = match output.status.success() {
            true => cuready_manifest::read(&lock, &index.platform().markers())
                .map(|lock| lock.locked)
                .map_err(|error| Error::Uv(format!("its answer cannot be read: {error}"))),
            false if log.contains(NO_SOLUTION) => Err(Error::NoSolution(complaint(&log))),
            false => {
                Err(Error::Uv(complaint(&log).split_whitespace().collect::<Vec<_>>().join(" ")))
            }
        };
        Ok(Reply { packages, passed_over: passed_over(&log) })
    }

    fn command(&self, index: &Index, python: Option<&Path>, stand_ins: &str) -> Result<Command> {
        let (settings, platform) =
            (index.uv_settings().map_err(Error::Settings)?, index.platform());
        let Python::Three(minor, patch, is_free_threaded) = platform.python() else {
            return Err(Error::NoPython);
        };
        let mut command = Command::new(&self.0);
        command.args(["pip", "compile", "--format=pylock.toml", "--no-build", "--no-universal"]);
        command.args(["--no-python-downloads", "--no-progress", "--color=never", "--verbose"]);
        command.arg(format!("--python-version=3.{minor}.{patch}"));
        command.arg(format!("--python-platform={}", platform.system().name_for_uv()));
        // uv takes this property from an interpreter, and the rest from the options above.
        if is_free_threaded && index.options().python.is_some() {
            command.arg(format!("--python=3.{minor}t"));
        } else if let Some(python) = python {
            command.arg("--python").arg(python);
        }
        command.args(&settings.arguments).env_remove("RUST_LOG");
        for (name, value) in &settings.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let links = settings.find_links.iter().map(String::as_str).chain([stand_ins]);
        let links: Vec<_> = links.map(|url| url.replace(',', "%2C")).collect();
        command.env("UV_FIND_LINKS", links.join(","));
        command.stdin(Stdio::null()).stdout(Stdio::null());
        Ok(command)
    }
}

/// A project is the one input in which uv lets a package be tied to an index. JSON's strings and
/// lists are TOML's too.
fn project_text(request: &Request, tied: &BTreeMap<String, String>) -> String {
    let requirements = request.requirements.iter().map(ToString::to_string);
    let others = tied.keys().filter(|name| !request.asks_for(name)).cloned();
    let dependencies = json!(requirements.chain(others).collect::<Vec<_>>());
    let mut text =
        format!("[project]\nname = '{PROJECT}'\nversion = '0'\ndependencies = {dependencies}\n");
    let mut addresses: Vec<_> = tied.values().collect();
    addresses.sort();
    addresses.dedup();
    for (number, address) in addresses.into_iter().enumerate() {
        let url = json!(address);
        text +=
            &format!("[[tool.uv.index]]\nname = 'tied-{number}'\nurl = {url}\nexplicit = true\n");
        for (name, _) in tied.iter().filter(|(_, own)| *own == address) {
            text += &format!("[tool.uv.sources.{}]\nindex = 'tied-{number}'\n", json!(name));
        }
    }
    text
}

fn preferences_text(request: &Request) -> String {
    let entries = request.preferred.iter();
    let entries: Vec<_> = entries
        .map(|(name, version)| format!("{{name = '{name}', version = '{version}'}}"))
        .collect();
    format!("lock-version = '1.0'\ncreated-by = 'uv'\npackages = [{}]\n", entries.join(", "))
}

/// uv's error, without its log.
fn complaint(log: &str) -> String {
    let is_start = |line: &&str| line.starts_with("error:") || line.contains(NO_SOLUTION);
    let start = log.lines().position(|line| is_start(&line)).unwrap_or(0);
    let lines = log.lines().skip(start).filter(|line| {
        !line.contains(NO_SOLUTION) && !CHATTER.iter().any(|word| line.starts_with(word))
    });
    let lines =
        lines.map(|line| line.trim().trim_start_matches("error: ").trim_start_matches("cause: "));
    lines.collect::<Vec<_>>().join("\n").replace(&format!("{PROJECT} depends on"), "you require")
}

/// Reads the log for the packages whose first search did not end in a choice. uv, which may not build,
/// silently passes over a release that has no wheel, and can end at a version that is years old.
/// The log's wording is no interface of uv's, so the index must confirm what this finds.
fn passed_over(log: &str) -> Vec<(String, String)> {
    let mut first_searches: BTreeMap<&str, Option<&str>> = BTreeMap::new();
    let mut latest = None;
    for line in log.lines() {
        if let Some((_, rest)) = line.split_once("Searching for a compatible version of ")
            && let Some((name, range)) = rest.split_once(" (")
        {
            let name = cuready_model::target::split_name(name).0;
            latest = (!first_searches.contains_key(name)).then_some(name);
            first_searches.entry(name).or_insert(Some(range.trim_end_matches(')')));
        } else if line.contains("Selecting: ")
            && let Some(name) = latest.take()
        {
            first_searches.insert(name, None);
        }
    }
    let open = first_searches.into_iter();
    open.filter_map(|(name, range)| Some((name.to_owned(), range?.to_owned()))).collect()
}
