//! The edit to a locked project, whose next sync would undo a change to its environment.

use cuready_apply::{LockedProject, ProjectTool};
use cuready_finding::{Cause, Finding, Installer, Scope, Severity, quoted, spelled};
use cuready_index::holders::is_nvidias;
use cuready_model::target::split_name;
use cuready_resolve::Plan;

/// What to change in a project.
pub struct Edit {
    /// The edit, in words.
    pub finding: Finding,
    /// The command that makes it, where the tool has one.
    pub command: Option<String>,
}

pub fn edit(LockedProject { tool, manifest, lock }: &LockedProject, plan: &Plan) -> Edit {
    let wanted: Vec<_> = (plan.requirements.iter())
        .map(|(requirement, index)| (spelled(requirement, Installer::Pip), index.as_ref()))
        .collect();
    let gone =
        plan.changes.iter().filter(|change| change.to.is_none() && !is_nvidias(&change.name));
    let mut lines: Vec<_> = gone.map(|change| format!("  remove {}", change.name)).collect();
    // `uv remove` fails for a package that only another one requires, and an index has to be explicit.
    let is_one_command = lines.is_empty() && wanted.iter().all(|(_, index)| index.is_none());
    for (line, index) in &wanted {
        let from = index.map(|index| format!(", from the index {index}")).unwrap_or_default();
        lines.push(format!("  require {line}{from}"));
    }
    let sync = match tool {
        ProjectTool::Uv => "uv sync",
        ProjectTool::Poetry => "poetry lock && poetry install",
        ProjectTool::Pdm => "pdm lock && pdm sync",
        ProjectTool::Pipenv => "pipenv lock && pipenv sync",
        ProjectTool::Pixi => "pixi install",
    };
    let summary =
        format!("{tool} would undo that change to match {}, so change the project", lock.display());
    let finding = Finding::new(Cause::Unknown, summary)
        .scope(Scope::Environment)
        .severity(Severity::Warning)
        .evidence([format!("in {}:", manifest.display())])
        .evidence(lines)
        .evidence(uv_sources(&wanted).into_iter().filter(|_| *tool == ProjectTool::Uv))
        .fix("After that edit, in the project's folder", sync);

    let command = (*tool == ProjectTool::Uv && is_one_command).then(|| {
        let folder = manifest.parent().unwrap_or(manifest).to_string_lossy();
        let words: Vec<_> = wanted.iter().map(|(line, _)| quoted(line)).collect();
        format!("uv add --project {} {}", quoted(&folder), words.join(" "))
    });
    Edit { finding, command }
}

/// The tables of `pyproject.toml` that tie packages to their indexes.
fn uv_sources(wanted: &[(String, Option<&String>)]) -> Vec<String> {
    let tied = wanted.iter().filter_map(|(line, index)| Some((split_name(line).0, (*index)?)));
    let (mut sources, mut indexes) = (Vec::new(), Vec::new());
    for (package, index) in tied {
        let name = index.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        sources.push(format!("  {package} = {{ index = {name:?} }}"));
        let table = [
            "  [[tool.uv.index]]".to_owned(),
            format!("  name = {name:?}"),
            format!("  url = {index:?}"),
            "  explicit = true".to_owned(),
        ];
        if !indexes.contains(&table) {
            indexes.push(table);
        }
    }
    let heading = (!sources.is_empty())
        .then(|| ["with these tables:".to_owned(), "  [tool.uv.sources]".to_owned()]);
    heading.into_iter().flatten().chain(sources).chain(indexes.into_iter().flatten()).collect()
}
