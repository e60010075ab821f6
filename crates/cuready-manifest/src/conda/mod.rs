//! Conda's `environment.yml`.

mod yaml;

use pep508_rs::MarkerEnvironment;
use pep508_rs::pep440_rs::VersionSpecifiers;

use self::yaml::{Node, Value};
use crate::error::{Error, Result};
use crate::file::{File, NO_BREAK_SPACE};
use crate::manifest::{Conda, Manifest, Role};
use crate::pip;
use crate::redact::quoted;

pub fn read(file: &File, environment: &MarkerEnvironment, manifest: &mut Manifest) -> Result<()> {
    let sections = match yaml::parse(file)? {
        Some(Node { value: Value::Map(sections), .. }) => sections,
        _ => Vec::new(),
    };
    let dependencies = section(&sections, "dependencies", file)?.ok_or_else(|| {
        match file.text.lines().position(|line| line.contains(NO_BREAK_SPACE)) {
            Some(index) => file.line(index + 1).error("no `dependencies:` list was found"),
            None => file.error("it has no `dependencies:` list, so it is not a conda environment"),
        }
    })?;
    let mut conda = Conda::default();
    for channel in section(&sections, "channels", file)?.unwrap_or_default() {
        conda.channels.push(argument(channel, "a channel", file)?);
    }
    let mut pip = pip::Reader::new(environment, manifest);
    for dependency in dependencies {
        let Value::Map(entries) = &dependency.value else {
            conda.specs.push(argument(dependency, "a package", file)?);
            continue;
        };
        for (key, value) in entries {
            match text(key, "`pip:`", file)? {
                "pip" => read_pip_list(value, file, &mut pip)?,
                // Mamba's selectors, as in `- sel(linux): cudatoolkit`.
                selector @ ("sel(linux)" | "sel(unix)" | "sel(osx)" | "sel(win)") => {
                    if is_selected(selector, environment) {
                        conda.specs.push(argument(value, "a package", file)?);
                    }
                }
                other => {
                    let cause = "is followed by a colon, but only `pip:` starts a list here";
                    return Err(file.line(key.line).error(format!("{} {cause}", quoted(other))));
                }
            }
        }
    }
    manifest.requires_python = conda.specs.iter().find_map(|spec| python_versions(spec));
    manifest.conda = Some(conda);
    Ok(())
}

/// Conda writes the list to a requirements file beside the YAML file, and hands that to pip.
fn read_pip_list(node: &Node, file: &File, pip: &mut pip::Reader) -> Result<()> {
    for item in list(node, file)? {
        for (_, line) in pip::logical_lines(text(item, "a requirement", file)?) {
            pip.line(&line, Role::Requirement, file.line(item.line))?;
        }
    }
    Ok(())
}

fn is_selected(selector: &str, environment: &MarkerEnvironment) -> bool {
    match environment.sys_platform() {
        "win32" => selector == "sel(win)",
        "darwin" => matches!(selector, "sel(osx)" | "sel(unix)"),
        _ => matches!(selector, "sel(linux)" | "sel(unix)"),
    }
}

/// The versions in a spec such as `python=3.10`, `python=3.10.4=h12debd9_0` or `python>=3.9`.
fn python_versions(spec: &str) -> Option<VersionSpecifiers> {
    let rest = spec.rsplit("::").next()?.strip_prefix("python")?.trim_start();
    if rest.starts_with(['<', '>', '!', '~']) {
        return rest.parse().ok();
    }
    let version = rest.trim_start_matches(['=', ' ']).split(['=', ' ']).next()?;
    let is_bare = !spec.contains(['=', ' ']);
    format!("=={}.*", version.trim_end_matches(['*', '.'])).parse().ok().filter(|_| !is_bare)
}

fn section<'a>(
    sections: &'a [(Node, Node)],
    name: &str,
    file: &File,
) -> Result<Option<&'a [Node]>> {
    let is_named = |key: &Node| matches!(&key.value, Value::Text(text) if text == name);
    let mut found = sections.iter().filter(|(key, _)| is_named(key));
    match (found.next(), found.next()) {
        (_, Some((key, _))) => Err(file.line(key.line).error(format!("`{name}:` appears twice"))),
        (first, None) => first.map(|(_, value)| list(value, file)).transpose(),
    }
}

fn list<'a>(node: &'a Node, file: &File) -> Result<&'a [Node]> {
    match &node.value {
        Value::List(items) => Ok(items),
        Value::Null => Ok(&[]),
        _ => Err(unexpected(node, "a list, with `- ` before each entry", file)),
    }
}

fn text<'a>(node: &'a Node, what: &str, file: &File) -> Result<&'a str> {
    match &node.value {
        Value::Text(text) => Ok(text.trim()),
        _ => Err(unexpected(node, what, file)),
    }
}

/// Text that will be an argument of conda, where it must not pass for an option.
fn argument(node: &Node, what: &str, file: &File) -> Result<String> {
    let text = text(node, what, file)?;
    // YAML joins an entry that is indented too far to the one before it.
    let cause = if text.contains(" - ") {
        "; check the indentation, and that `pip:` has its colon"
    } else if text.is_empty() || text.starts_with('-') || text.contains(char::is_control) {
        ""
    } else {
        return Ok(text.to_owned());
    };
    Err(file.line(node.line).error(format!("{} is not {what}{cause}", quoted(text))))
}

fn unexpected(node: &Node, what: &str, file: &File) -> Error {
    file.line(node.line).error(match node.value {
        Value::Alias => "cuready does not follow YAML aliases; write the value out".to_owned(),
        _ => format!("expected {what}"),
    })
}
