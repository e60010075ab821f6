//! Finds the root of the uv workspace that a project is a member of.

use glob::{MatchOptions, Pattern};

use super::schema::{Pyproject, Uv};
use crate::error::Result;
use crate::file::File;

/// The root's file and its `[tool.uv]`. Like uv, it looks no further up than the nearest project.
pub fn root_of(member: &File, settings: &Uv) -> Result<Option<(File, Uv)>> {
    let Some(path) = member.path.canonicalize().ok().filter(|_| settings.workspace.is_none())
    else {
        return Ok(None);
    };
    let mut folders = path.ancestors().skip(1);
    let (Some(own), Some(root)) =
        (folders.next(), folders.find(|folder| folder.join("pyproject.toml").is_file()))
    else {
        return Ok(None);
    };
    let file = File::open(&root.join("pyproject.toml"))?;
    let uv = file.toml::<Pyproject>()?.tool.uv;
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let matches = |pattern: &String| {
        let pattern = Pattern::new(pattern.trim_start_matches("./").trim_end_matches('/'));
        let relative = own.strip_prefix(root).unwrap_or(own);
        pattern.is_ok_and(|pattern| pattern.matches_path_with(relative, options))
    };
    let is_member = uv.workspace.as_ref().is_some_and(|workspace| {
        workspace.members.iter().any(matches) && !workspace.exclude.iter().any(matches)
    });
    Ok(is_member.then_some((file, uv)))
}
