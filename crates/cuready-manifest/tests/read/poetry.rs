//! Poetry's tables.

use cuready_manifest::Strategy;

use crate::{Folder, assert_lines, show};

const SOURCE: &str = r#"
[[tool.poetry.source]]
name = "gpu"
url = "https://a.test/gpu"
priority = "explicit"
"#;

#[test]
fn its_own_list_is_read() {
    let text = r#"[tool.poetry.dependencies]
python = "^3.10"
apex = { git = "https://a.test/apex.git" }
cupy = { version = "~13.1", optional = true }
jax = { version = "*", extras = ["cuda12"], markers = "platform_machine == 'x86_64'" }
numpy = [{ version = "<2", python = "<3.12" }, { version = "^1.26 || ^2.1", python = "^3.12" }]
torch = [{ version = "2.4.1", platform = "darwin" }, { version = "^2.4", platform = "linux", source = "gpu" }]
[tool.poetry.extras]
arrays = ["CuPy"]
[tool.poetry.group.dev.dependencies]
pytest = "*"
[[tool.poetry.source]]
name = "last"
url = "https://a.test/last"
priority = "supplemental""#;
    let folder = Folder::with(&[("pyproject.toml", &format!("{text}{SOURCE}"))]);
    assert_lines(
        folder.show("pyproject.toml[arrays]"),
        &[
            "cupy>=13.1,<13.2",
            "jax[cuda12]",
            "numpy>=2.1,<3",
            "torch>=2.4,<3",
            "pin torch https://a.test/gpu",
            "Repository apex @ git+https://a.test/apex.git",
        ],
    );
    let plain = folder.read("pyproject.toml");
    assert_eq!(plain.requirements.len(), 3);
    assert_eq!(plain.requires_python.unwrap().to_string(), ">=3.10, <4");
    assert_eq!(plain.indexes.extra, ["https://pypi.org/simple"]);
    assert_eq!(plain.indexes.default.unwrap(), "https://a.test/last");
    assert_eq!(plain.indexes.strategy, Strategy::FirstMatch);
}

#[test]
fn beside_the_standard_list_it_only_adds_details() {
    let text = "[project]\ndependencies = ['torch (>=2.4,<3)']\n\
        [tool.poetry.dependencies]\ntorch = { source = 'gpu' }\nunused = '*'";
    assert_lines(
        show("pyproject.toml", &format!("{text}{SOURCE}")),
        &["torch>=2.4,<3", "pin torch https://a.test/gpu"],
    );
}

#[test]
fn pythons_and_platforms_are_ranges_too() {
    let text = r#"project.dependencies = []
[tool.poetry.dependencies]
python = "3.10"
a = { platform = "!=darwin", python = "3.12" }
b = { platform = "darwin || linux" }
c = { platform = "!= darwin, != linux" }"#;
    let folder = Folder::with(&[("pyproject.toml", text)]);
    assert_lines(folder.show("pyproject.toml"), &["a", "b"]);
    assert_eq!(folder.read("pyproject.toml").requires_python.unwrap().to_string(), "==3.10.*");
}

#[test]
fn a_bad_range_gets_its_line() {
    assert_eq!(
        show("pyproject.toml", "[tool.poetry.dependencies]\na = '1'\nb = 'latest'"),
        "DIR/pyproject.toml:3: `latest` is not a range of versions, such as `^2.4`"
    );
}
