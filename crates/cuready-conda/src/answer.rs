//! Reads the JSON of a dry run, in the forms that conda and mamba give it.

use std::process::Output;

use serde::Deserialize;
use serde_json::Value;

use crate::CondaPackage;

/// Words in the names of conda's exceptions for a request that cannot be met.
const UNSOLVABLE: [&str; 3] = ["Unsatisfiable", "PackagesNotFound", "ResolvePackageNotFound"];
/// An explanation of a conflict can list every build of a package.
const MAX_LINES: usize = 10;

/// A package that would be installed.
pub enum Link {
    Described(CondaPackage),
    /// conda describes only what it would download. This is the package's folder in its cache.
    Cached(String),
}

#[derive(Debug, PartialEq)]
pub enum Failure {
    NoSolution(String),
    Other(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    success: bool,
    actions: Actions,
    /// conda's error.
    exception_name: String,
    message: String,
    /// mamba's errors. Older releases print the log to standard error instead.
    solver_problems: Vec<String>,
    log_history: Vec<LogEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "UPPERCASE")]
struct Actions {
    link: Vec<Value>,
    fetch: Vec<CondaPackage>,
}

#[derive(Deserialize)]
struct LogEntry {
    level: String,
    message: String,
}

pub fn read(output: &Output) -> Result<Vec<Link>, Failure> {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let Some(answer) = parse(&output.stdout) else {
        return Err(Failure::Other(match stderr.trim() {
            "" => format!("its dry run printed no JSON that cuready can read ({})", output.status),
            said => shortened(said),
        }));
    };
    if !answer.success {
        return Err(answer.failure(&stderr));
    }
    let Actions { link, fetch } = answer.actions;
    link.iter().map(|entry| read_link(entry, &fetch)).collect()
}

/// conda's plug-ins can print notices before and after the answer.
fn parse(stdout: &[u8]) -> Option<Answer> {
    let starts_answer = |at: &usize| stdout[*at] == b'{' && (*at == 0 || stdout[at - 1] == b'\n');
    let start = (0..stdout.len()).find(starts_answer)?;
    serde_json::Deserializer::from_slice(&stdout[start..]).into_iter().next()?.ok()
}

fn read_link(entry: &Value, fetched: &[CondaPackage]) -> Result<Link, Failure> {
    let is_same = |package: &&CondaPackage| entry["name"] == package.name.as_str();
    let described =
        CondaPackage::deserialize(entry).ok().or_else(|| fetched.iter().find(is_same).cloned());
    let cached = || Some(Link::Cached(entry["dist_name"].as_str()?.to_owned()));
    let incomplete = || Failure::Other(format!("it gave no address for {}", entry["name"]));
    described.map(Link::Described).or_else(cached).ok_or_else(incomplete)
}

impl Answer {
    fn failure(&self, stderr: &str) -> Failure {
        let logged = |level: &str| {
            let entry = self.log_history.iter().find(|entry| entry.level == level);
            entry.map_or("", |entry| &entry.message)
        };
        let is_unsolvable = !self.solver_problems.is_empty()
            || UNSOLVABLE.iter().any(|word| self.exception_name.contains(word));
        let printed = format!("{stderr}\n{}", self.solver_problems.join("\n"));
        // Of a conflict, mamba logs the explanation as an error and only a headline as critical.
        let levels = if is_unsolvable { ["error", "critical"] } else { ["critical", "error"] };
        let texts = [&self.message, logged(levels[0]), logged(levels[1]), &printed];
        let why = texts.into_iter().map(str::trim).find(|text| !text.is_empty());
        let why = shortened(why.unwrap_or("it gave no reason"));
        if is_unsolvable { Failure::NoSolution(why) } else { Failure::Other(why) }
    }
}

/// The start of a solver's message on one line, as errors are shown, and without its drawing of a tree.
fn shortened(text: &str) -> String {
    let is_margin = |letter: char| letter.is_whitespace() || "│├└─".contains(letter);
    let mut lines =
        text.lines().map(|line| line.trim_matches(is_margin)).filter(|line| !line.is_empty());
    let mut shown = String::new();
    for line in lines.by_ref().take(MAX_LINES) {
        if !shown.is_empty() {
            shown += if shown.ends_with(['.', ',', ':', ';']) { " " } else { ": " };
        }
        shown += line;
    }
    shown + lines.next().map_or("", |_| " ...")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn answer(stdout: impl ToString, stderr: &str) -> Result<Vec<String>, Failure> {
        let (stdout, stderr) = (stdout.to_string().into(), stderr.into());
        let links = read(&Output { status: Default::default(), stdout, stderr })?;
        let describe = |link| match link {
            Link::Described(package) => package.file_name().to_owned(),
            Link::Cached(folder) => format!("cached {folder}"),
        };
        Ok(links.into_iter().map(describe).collect())
    }

    #[test]
    fn mamba_describes_every_package_and_conda_those_that_it_lacks() {
        let full = json!({"name": "kit", "version": "1", "build": "0", "sha256": null, "depends": null,
            "url": "https://example.org/c/noarch/kit-1-0.conda"});
        let of_mamba = json!({"success": true, "actions": {"LINK": [full]}});
        assert_eq!(answer(of_mamba, "").unwrap(), ["kit-1-0.conda"]);

        let brief = |name: &str| json!({"name": name, "dist_name": format!("{name}-1-0")});
        let actions = json!({"FETCH": [full], "LINK": [brief("old"), brief("kit")]});
        let of_conda =
            format!("a notice\n{}\nanother", json!({"success": true, "actions": actions}));
        assert_eq!(answer(of_conda, "").unwrap(), ["cached old-1-0", "kit-1-0.conda"]);
    }

    #[test]
    fn an_explanation_becomes_one_short_line() {
        let tree = "Could not solve\n\n  ├─ kit requires\n  │  └─ __cuda >=13, which is missing;\n  └─ more.";
        assert_eq!(
            shortened(tree),
            "Could not solve: kit requires: __cuda >=13, which is missing; more."
        );
        assert_eq!(shortened(&"a.\n".repeat(99)), "a. ".repeat(MAX_LINES) + "...");
    }

    #[test]
    fn a_conflict_is_told_from_other_failures() {
        let failure = |stdout: Value, stderr| answer(stdout, stderr).unwrap_err();
        let no_solution = || Failure::NoSolution("why".into());
        let other = || Failure::Other("why".into());
        let raised = |name| json!({"exception_name": name, "message": "why"});
        assert_eq!(failure(raised("LibMambaUnsatisfiableError"), ""), no_solution());
        assert_eq!(failure(raised("PackagesNotFoundInChannelsError"), ""), no_solution());
        assert_eq!(failure(raised("CondaHTTPError"), ""), other());

        let entry = |level, message| json!({"level": level, "message": message});
        let log = [entry("error", "why"), entry("critical", "Could not solve")];
        assert_eq!(
            failure(json!({"solver_problems": ["x"], "log_history": log}), ""),
            no_solution()
        );
        assert_eq!(failure(json!({"solver_problems": ["why"]}), ""), no_solution());
        assert_eq!(failure(json!({"log_history": [entry("critical", "why")]}), ""), other());
        assert_eq!(answer("", "why").unwrap_err(), other());
    }
}
