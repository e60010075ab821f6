//! `pyproject.toml`: the standard `[project]` table, with the tables of uv, Poetry and setuptools.

mod poetry;
mod poetry_versions;
mod schema;
mod uv;
mod uv_workspace;

use std::collections::BTreeSet;

use pep508_rs::{ExtraName, MarkerEnvironment, PackageName};

use self::schema::{Project, Pyproject, Text};
use crate::dependency::Dependency;
use crate::error::Result;
use crate::file::{File, Position};
use crate::manifest::{Manifest, Role};
use crate::marker::Markers;
use crate::pip;

pub fn read(
    file: &File,
    environment: &MarkerEnvironment,
    extras: &[ExtraName],
    manifest: &mut Manifest,
) -> Result<()> {
    let Pyproject { project, tool } = file.toml()?;
    if project.is_none() && tool.poetry.is_none() {
        return Err(file.error(
            "it has no [project] or [tool.poetry] table, so it lists no dependencies; \
             name the project's requirements.txt or lock file instead",
        ));
    }
    let project = project.unwrap_or_default();
    let python = project.requires_python.as_ref();
    manifest.requires_python =
        python.map(|text| file.parse(text, "a range of Python versions")).transpose()?;
    let dynamic = &tool.setuptools.dynamic;
    let defined = project.optional_dependencies.keys().chain(dynamic.optional_dependencies.keys());
    manifest.extras.extend(defined.cloned());

    let root = uv_workspace::root_of(file, &tool.uv)?;
    let uv = uv::Settings::new(file, &tool.uv, root.as_ref());
    let poetry = tool.poetry.as_ref().map(|table| poetry::Settings { file, table });
    let markers = Markers::new(environment, extras);
    uv.read(markers, manifest)?;
    let mut has_poetry_list = false;
    if let Some(poetry) = &poetry {
        poetry.read(environment, manifest)?;
        // Since Poetry 2, its own list only adds details to the standard one, if there is one.
        has_poetry_list = project.dependencies.as_ref().is_none_or(Vec::is_empty)
            && !poetry.table.dependencies.is_empty();
        if has_poetry_list {
            poetry.add_dependencies(markers, manifest)?;
        }
    }
    if !has_poetry_list && dynamic.dependencies.is_none() {
        refuse_dynamic(&project, "dependencies", file)?;
    }
    if !extras.iter().all(|extra| manifest.extras.contains(extra)) {
        refuse_dynamic(&project, "optional-dependencies", file)?;
    }

    let own_name = project.name.as_ref().and_then(|name| name.parse::<PackageName>().ok());
    // `None` stands for the dependencies that need no extra.
    let mut pending: Vec<_> = extras.iter().rev().cloned().map(Some).chain([None]).collect();
    let mut chosen = BTreeSet::new();
    while let Some(extra) = pending.pop() {
        if !chosen.insert(extra.clone()) {
            continue;
        }
        let mut add = |text: &str, position: Position| {
            let Some(mut dependency) = Dependency::parse(text, markers, position)? else {
                return Ok(());
            };
            // As in `all = ["demo[gpu,audio]"]`.
            if own_name.is_some() && dependency.name == own_name {
                pending.extend(dependency.extras.into_iter().map(Some));
                return Ok(());
            }
            if let Some(poetry) = &poetry {
                poetry.apply_details(&mut dependency, markers, manifest)?;
            }
            let own_extras = [extras, extra.as_slice()].concat();
            let markers = Markers::new(environment, &own_extras);
            let position = uv.apply_source(&mut dependency, markers, manifest)?.unwrap_or(position);
            dependency.add(Role::Requirement, position, manifest)
        };
        let (listed, in_files) = match &extra {
            None => (project.dependencies.as_ref(), dynamic.dependencies.as_ref()),
            Some(extra) => {
                (project.optional_dependencies.get(extra), dynamic.optional_dependencies.get(extra))
            }
        };
        for text in listed.into_iter().flatten() {
            add(text.get_ref(), file.at(text))?;
        }
        if let Some(files) = in_files.filter(|_| listed.is_none()) {
            for path in &files.file.get_ref().0 {
                let included = file.at(&files.file).open(&file.folder().join(path))?;
                // Setuptools takes no options in these files, so none is read.
                for (number, line) in pip::logical_lines(&included.text) {
                    add(&line, included.line(number))?;
                }
            }
        }
    }
    uv.check_conflicts(&chosen.into_iter().flatten().collect(), own_name.as_ref())
}

/// Refuses a field that only the project's build would fill in.
fn refuse_dynamic(project: &Project, field: &str, file: &File) -> Result<()> {
    let is_field = |name: &&Text| name.get_ref() == field;
    let Some(name) = project.dynamic.iter().find(is_field) else { return Ok(()) };
    Err(file.at(name).error(format!(
        "`{field}` is dynamic: only building the project would give the list, and cuready builds \
         nothing; name the project's requirements.txt or lock file instead"
    )))
}
