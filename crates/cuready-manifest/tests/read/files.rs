//! Names, encodings, and files that are no list of packages.

use std::path::Path;
use std::process::Command;

use cuready_manifest::{Format, is_manifest};

use crate::{Folder, show};

#[test]
fn customary_names_are_manifests() {
    let yes = "requirements.txt a/requirements-dev.in gpu_requirements.txt requirements/cuda.txt \
        pyproject.toml pyproject.toml[a,b] uv.lock pylock.gpu.toml environment-gpu.yaml";
    for name in yes.split(' ') {
        assert!(is_manifest(Path::new(name)), "{name}");
    }
    for name in ["notes.txt", "Cargo.toml", "compose.yml", "requirements", "requirements/a.so"] {
        assert!(!is_manifest(Path::new(name)), "{name}");
    }
}

#[test]
fn other_names_are_read_by_extension() {
    for (name, text, format) in [
        ("env.yml", "dependencies: []", Format::CondaEnvironment),
        ("gpu.toml", "[project]", Format::Pyproject),
        ("requirements.lock", "torch", Format::Requirements),
        ("packages[1]", "torch", Format::Requirements),
    ] {
        assert_eq!(Folder::with(&[(name, text)]).read(name).format, format);
    }
}

#[test]
fn other_tools_locks_get_their_export_command() {
    for (name, command) in [
        ("poetry.lock", "poetry export -o requirements.txt"),
        ("Pipfile.lock", "pipenv requirements > requirements.txt"),
        ("conda-lock.yml", "conda-lock render --kind env"),
        ("pixi.lock", "pixi workspace export conda-environment environment.yml"),
    ] {
        let cause = "cuready does not read this format; export it, and name the result";
        assert_eq!(show(name, ""), format!("DIR/{name}: {cause}: {command}"));
    }
}

#[test]
fn files_from_windows_read_the_same() {
    let text = "\u{feff}torch==2.4.1 \\\r\n  --hash=sha256:00\r\nnumpy\r\n";
    let folder = Folder::with(&[]);
    for bytes in [
        text.as_bytes().to_vec(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        b"# caf\xe9\rtorch==2.4.1\rnumpy".to_vec(),
    ] {
        folder.write("r.txt", bytes);
        assert_eq!(folder.show("r.txt"), "torch==2.4.1\nnumpy");
    }
}

#[test]
fn a_no_break_space_is_named() {
    for (name, text) in [("a.toml", "\na\u{a0}= 1"), ("a.yml", "\ndependencies:\u{a0}[a]")] {
        let error = show(name, text);
        assert!(error.starts_with(&format!("DIR/{name}:2: ")), "{error}");
        assert!(error.ends_with("; the line has a no-break space"), "{error}");
    }
}

#[test]
fn what_is_no_text_file_is_refused_at_once() {
    let folder = Folder::with(&[("folder/a", ""), ("binary", "\x7fELF\0\0")]);
    assert!(Command::new("mkfifo").arg(folder.path("pipe")).status().unwrap().success());
    std::fs::File::create(folder.path("huge")).unwrap().set_len(1 << 36).unwrap();
    for (name, cause) in [
        ("absent", "there is no such file"),
        ("folder", "it is a folder; name a file in it, such as requirements.txt"),
        ("pipe", "it is a pipe or a device; save the list in a file, and name that"),
        ("binary", "it is not text in UTF-8, or in UTF-16 with a byte order mark"),
        ("huge", "it is over 32 MiB, too large for a list of packages"),
    ] {
        assert_eq!(folder.show(name), format!("DIR/{name}: {cause}"));
    }
}

#[test]
fn deep_nesting_is_an_error() {
    for (name, text) in [
        ("r.txt", format!("torch; {}", "(".repeat(100_000))),
        ("pyproject.toml", format!("a = {}", "[".repeat(100_000))),
        ("environment.yml", format!("a: {}", "[".repeat(100_000))),
        ("environment.yml", "- ".repeat(100_000)),
    ] {
        let error = show(name, &text);
        assert!(error.starts_with(&format!("DIR/{name}:1: ")) && error.len() < 300, "{error}");
    }
}
