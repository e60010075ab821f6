//! `environment.yml`.

use crate::{Folder, assert_lines, show};

#[test]
fn specs_channels_and_the_pip_list() {
    let text = "name: demo
channels: [pytorch, nodefaults]
dependencies:
- python=3.10  # not 3.1
- pytorch::pytorch >=2.1
- sel(linux): cudatoolkit=11.8
- sel(osx): libcxx
- pip:
  - --extra-index-url https://a.test/gpu
  - -r more.txt
  - \"xformers==0.0.22 ; sys_platform == 'linux'\"
  - -e .
";
    let folder = Folder::with(&[("environment.yml", text), ("more.txt", "einops")]);
    assert_lines(folder.show("environment.yml"), &["einops", "xformers==0.0.22", "Folder -e ."]);
    let manifest = folder.read("environment.yml");
    let conda = manifest.conda.unwrap();
    assert_eq!(conda.channels, ["pytorch", "nodefaults"]);
    assert_eq!(conda.specs, ["python=3.10", "pytorch::pytorch >=2.1", "cudatoolkit=11.8"]);
    assert_eq!(manifest.indexes.extra, ["https://a.test/gpu"]);
}

#[test]
fn the_python_among_the_specs_is_the_required_one() {
    for (spec, versions) in [
        ("python=3.10", Some("==3.10.*")),
        ("conda-forge::python 3.9.*", Some("==3.9.*")),
        ("python=3.8.5=h7579374_1", Some("==3.8.5.*")),
        ("python>=3.9,<3.12", Some(">=3.9, <3.12")),
        ("python", None),
        ("python-dateutil=2.8", None),
    ] {
        let folder = Folder::with(&[("env.yml", &format!("dependencies:\n- {spec}"))]);
        let found = folder.read("env.yml").requires_python.map(|range| range.to_string());
        assert_eq!(found.as_deref(), versions);
    }
}

#[test]
fn errors_give_the_line_and_the_cause() {
    for (text, start) in [
        ("- pip:\n  - a\n  - b=1", ":4: `b=1` is not a requirement"),
        ("- pip\n  - torch", ":2: `pip - torch` is not a package; check the indentation"),
        ("- --prefix=/", ":2: `--prefix=/` is not a package"),
        ("- a\n- torch: 2", ":3: `torch` is followed by a colon"),
        ("  torch", ":2: expected a list"),
        ("- a\n- \"b", ":3: invalid YAML"),
        ("- a\ndependencies:\n- b", ":3: `dependencies:` appears twice"),
        ("- &a a\n- *a", ":3: cuready does not follow YAML aliases"),
    ] {
        let error = show("env.yml", &format!("dependencies:\n{text}"));
        assert!(error.starts_with(&format!("DIR/env.yml{start}")), "{error}");
    }
    assert!(show("env.yml", "services: {}").ends_with("so it is not a conda environment"));
}

#[test]
fn aliases_elsewhere_are_not_expanded() {
    let mut text = "dependencies: [{pip: [torch]}]\na0: &a0 x\n".to_owned();
    for level in 1..100 {
        text += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
    }
    assert_eq!(show("env.yml", &text), "torch");
}
