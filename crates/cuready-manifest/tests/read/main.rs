//! Reads files in a scratch folder, and compares all that comes back.

mod conda;
mod files;
mod poetry;
mod pylock;
mod pyproject;
mod requirements;
mod uv_lock;

use std::fs;
use std::path::PathBuf;

use cuready_manifest::{Indexes, Manifest};
use pep508_rs::{MarkerEnvironment, MarkerEnvironmentBuilder};
use tempfile::TempDir;

fn linux(python: &str) -> MarkerEnvironment {
    let full = format!("{python}.4");
    let builder = MarkerEnvironmentBuilder {
        implementation_name: "cpython",
        implementation_version: &full,
        os_name: "posix",
        platform_machine: "x86_64",
        platform_python_implementation: "CPython",
        platform_release: "",
        platform_system: "Linux",
        platform_version: "",
        python_full_version: &full,
        python_version: python,
        sys_platform: "linux",
    };
    builder.try_into().unwrap()
}

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        for (name, text) in files {
            folder.write(name, text);
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Manifest {
        cuready_manifest::read(&self.path(name), &linux("3.12")).unwrap()
    }

    fn show(&self, name: &str) -> String {
        self.show_for(name, "3.12")
    }

    /// The manifest's packages or the error, with `DIR` for the folder.
    fn show_for(&self, name: &str, python: &str) -> String {
        let text = match cuready_manifest::read(&self.path(name), &linux(python)) {
            Ok(manifest) => summary(&manifest),
            Err(error) => error.to_string(),
        };
        text.replace(self.0.path().to_str().unwrap(), "DIR")
    }
}

fn summary(manifest: &Manifest) -> String {
    let Manifest { requirements, constraints, overrides, locked, skipped, indexes, .. } = manifest;
    let Indexes { pins, .. } = indexes;
    let mut lines: Vec<_> = requirements.iter().map(ToString::to_string).collect();
    lines.extend(constraints.iter().map(|constraint| format!("constraint {constraint}")));
    lines.extend(overrides.iter().map(|requirement| format!("override {requirement}")));
    lines.extend(
        locked.iter().map(|package| format!("locked {} {}", package.name, package.version)),
    );
    lines.extend(pins.iter().map(|pin| format!("pin {} {}", pin.package, pin.index)));
    lines.extend(skipped.iter().map(|skipped| format!("{:?} {}", skipped.reason, skipped.text)));
    lines.join("\n")
}

/// Shows one file that needs no other.
fn show(name: &str, text: &str) -> String {
    Folder::with(&[(name, text)]).show(name)
}

#[track_caller]
fn assert_lines(shown: String, expected: &[&str]) {
    assert_eq!(shown.lines().collect::<Vec<_>>(), expected);
}
