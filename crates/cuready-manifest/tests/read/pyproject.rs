//! The standard table, with uv's and setuptools' own.

use cuready_manifest::Strategy;

use crate::{Folder, assert_lines, show};

const PYTORCH: &str = r#"
[project]
name = "Demo"
requires-python = ">=3.10"
dependencies = ["numpy>=2", "pywin32; os_name == 'nt'", "apex", "kernels"]
[project.optional-dependencies]
cpu = ["torch>=2.7"]
cu128 = ["torch>=2.7"]
all = ["demo[cu128,all]", "rich"]
[tool.uv]
conflicts = [[{ extra = "cpu" }, { extra = "cu128" }]]
constraint-dependencies = ["numpy<3"]
override-dependencies = ["triton==3.3"]
[tool.uv.sources]
torch = [{ index = "cpu", extra = "cpu" }, { index = "cu128", extra = "cu128" }]
apex = { git = "https://secret@a.test/apex", rev = "1" }
kernels = [
    { path = "k", marker = "sys_platform == 'darwin'" },
    { url = "https://a.test/kernels-1-py3-none-any.whl", marker = "sys_platform == 'linux'" },
]
[[tool.uv.index]]
name = "cpu"
url = "https://a.test/cpu"
explicit = true
[[tool.uv.index]]
name = "cu128"
url = "https://a.test/cu128"
explicit = true
[[tool.uv.index]]
url = "https://a.test/mirror"
default = true
[[tool.uv.index]]
url = "https://a.test/more"
"#;

#[test]
fn extras_choose_the_packages_and_their_index() {
    let folder = Folder::with(&[("pyproject.toml", PYTORCH)]);
    assert_lines(
        folder.show("pyproject.toml[all]"),
        &[
            "numpy>=2",
            "kernels @ https://a.test/kernels-1-py3-none-any.whl",
            "rich",
            "torch>=2.7",
            "constraint numpy<3",
            "override triton==3.3",
            "pin torch https://a.test/cu128",
            "Repository apex @ git+https://****@a.test/apex",
        ],
    );
    let plain = folder.read("pyproject.toml");
    assert_eq!((plain.requirements.len(), plain.indexes.pins.len()), (2, 0));
    assert_eq!(
        plain.extras.iter().map(AsRef::as_ref).collect::<Vec<&str>>(),
        ["all", "cpu", "cu128"]
    );
    assert_eq!(plain.requires_python.unwrap().to_string(), ">=3.10");
    assert_eq!(plain.indexes.default.unwrap(), "https://a.test/mirror");
    assert_eq!(plain.indexes.extra, ["https://a.test/more"]);
    assert_eq!(plain.indexes.strategy, Strategy::FirstIndex);
}

#[test]
fn unknown_and_conflicting_extras_are_refused() {
    let folder = Folder::with(&[("pyproject.toml", PYTORCH)]);
    assert_eq!(
        folder.show("pyproject.toml[gpu]"),
        "DIR/pyproject.toml: there is no extra `gpu`; the file defines all, cpu, cu128"
    );
    assert_eq!(
        folder.show("pyproject.toml[cpu,all]"),
        "DIR/pyproject.toml:11: the project declares that the extras `cpu` and `cu128` conflict; choose one"
    );
}

#[test]
fn a_member_inherits_the_sources_of_its_workspace() {
    let root = r#"[tool.uv]
workspace = { members = ["packages/*"], exclude = ["packages/apart"] }
sources = { torch = { index = "gpu" }, core = { workspace = true } }
index = [{ name = "gpu", url = "https://a.test/gpu", explicit = true }]"#;
    let member = "[project]\ndependencies = ['torch', 'core']";
    let folder = Folder::with(&[
        ("pyproject.toml", root),
        ("packages/app/pyproject.toml", member),
        ("packages/apart/pyproject.toml", member),
    ]);
    assert_lines(
        folder.show("packages/app/pyproject.toml"),
        &["torch", "pin torch https://a.test/gpu", "Folder core @ a member of the workspace"],
    );
    assert_lines(folder.show("packages/apart/pyproject.toml"), &["torch", "core"]);
}

#[test]
fn dynamic_dependencies_come_from_setuptools_files() {
    let text = r#"[project]
dynamic = ["dependencies", "optional-dependencies"]
[tool.setuptools.dynamic]
dependencies = { file = ["a.txt"] }
optional-dependencies.gpu = { file = "b.txt" }"#;
    let folder =
        Folder::with(&[("pyproject.toml", text), ("a.txt", "# c\nnumpy"), ("b.txt", "cupy")]);
    assert_lines(folder.show("pyproject.toml[gpu]"), &["numpy", "cupy"]);
}

#[test]
fn errors_give_the_line_and_the_cause() {
    for (text, start) in [
        ("dependencies = [\n'a',\n'b=1']", ":4: `b=1` is not a requirement"),
        ("dependencies = 'torch'", ":2: invalid type: string \"torch\", expected a sequence"),
        ("\nurl = 'https://me:secret@a.test", ":3: invalid literal string"),
        ("requires-python = 'new'", ":2: `new` is not a range of Python versions"),
        ("dynamic = ['dependencies']", ":2: `dependencies` is dynamic"),
        ("dependencies = ['a']\n[tool.uv.sources]\na.index = 'b'", ":4: no [[tool.uv.index]] has"),
    ] {
        let error = show("pyproject.toml", &format!("[project]\n{text}"));
        assert!(error.starts_with(&format!("DIR/pyproject.toml{start}")), "{error}");
        assert!(!error.contains("secret"), "{error}");
    }
    assert!(show("pyproject.toml", "[tool.black]").contains("so it lists no dependencies"));
}
