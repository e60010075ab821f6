//! `uv.lock`.

use crate::{Folder, assert_lines, show};

const PROJECT: &str = r#"version = 1
requires-python = ">=3.10"
conflicts = [[{ package = "demo", extra = "cpu" }, { package = "demo", extra = "gpu" }]]
[manifest]
constraints = [{ name = "numpy", specifier = "<3" }]
[[package]]
name = "demo"
source = { editable = "." }
dependencies = [
    { name = "numpy", version = "1.26", marker = "python_full_version < '3.12'" },
    { name = "numpy", version = "2.2", marker = "python_full_version >= '3.12'" },
    { name = "jax", extra = ["cuda"] },
    { name = "apex" },
]
[package.optional-dependencies]
cpu = [{ name = "torch", version = "2.7", source = { registry = "https://a.test/cpu" } }]
gpu = [{ name = "torch", version = "2.7", source = { registry = "https://a.test/gpu" } }]
[package.dev-dependencies]
dev = [{ name = "pytest" }]
[package.metadata]
requires-dist = [
    { name = "apex", git = "https://a.test/apex" },
    { name = "jax", extras = ["cuda"], specifier = ">=0.4" },
    { name = "numpy" },
    { name = "torch", marker = "extra == 'cpu'", index = "https://a.test/cpu" },
    { name = "torch", marker = "extra == 'gpu'", specifier = ">=2.7", index = "https://a.test/gpu" },
]
[[package]]
name = "apex"
version = "0.1"
source = { git = "https://me:secret@a.test/apex?rev=main#00" }
dependencies = [{ name = "ninja" }]
"#;

fn package(name: &str, version: &str, index: &str, rest: &str) -> String {
    format!(
        "[[package]]\nname = '{name}'\nversion = '{version}'\nsource = {{ registry = '{index}' }}\n\
         wheels = [{{ url = 'https://a.test/{name}-{version}-py3-none-any.whl', hash = 'sha256:00' }}]\n{rest}\n"
    )
}

fn lock() -> String {
    let pypi = |name, version, rest| package(name, version, "https://pypi.org/simple", rest);
    let of_jax = r#"dependencies = [{ name = "triton", marker = "extra == 'extra-4-demo-gpu'" }]
optional-dependencies = { cuda = [{ name = "plugin" }], tpu = [{ name = "pytest" }] }"#;
    [
        PROJECT.to_owned(),
        pypi("jax", "0.5", of_jax),
        pypi("plugin", "0.5", "dependencies = [{ name = 'jax' }]"),
        pypi("ninja", "1", ""),
        pypi("numpy", "1.26", ""),
        pypi("numpy", "2.2", ""),
        pypi("pytest", "8", ""),
        pypi("triton", "3", ""),
        package("torch", "2.7", "https://a.test/cpu", ""),
        package("torch", "2.7", "https://a.test/gpu", ""),
    ]
    .concat()
}

#[test]
fn the_graph_is_followed_through_forks_and_extras() {
    let folder = Folder::with(&[("uv.lock", &lock())]);
    assert_lines(
        folder.show("uv.lock[gpu]"),
        &[
            "jax[cuda]>=0.4",
            "numpy",
            "torch>=2.7",
            "ninja",
            "constraint numpy<3",
            "locked jax 0.5",
            "locked ninja 1",
            "locked numpy 2.2",
            "locked plugin 0.5",
            "locked torch 2.7",
            "locked triton 3",
            "pin torch https://a.test/gpu",
            "Repository apex @ https://****@a.test/apex",
        ],
    );
    let plain = folder.show_for("uv.lock", "3.11");
    assert_eq!(
        plain.lines().filter_map(|line| line.strip_prefix("locked ")).collect::<Vec<_>>(),
        ["jax 0.5", "ninja 1", "numpy 1.26", "plugin 0.5"]
    );
}

#[test]
fn a_package_without_wheels_leaves_its_dependencies() {
    let text = r#"version = 1
[[package]]
name = "demo"
source = { virtual = "." }
dependencies = [{ name = "flash-attn" }]
metadata.requires-dist = [{ name = "flash-attn" }]
[[package]]
name = "flash-attn"
version = "2.7"
source = { registry = "https://pypi.org/simple" }
dependencies = [{ name = "torch" }]
"#;
    let text = text.to_owned() + &package("torch", "2.7", "https://pypi.org/simple", "");
    assert_lines(show("uv.lock", &text), &["torch", "locked torch 2.7", "NoWheel flash-attn"]);
}

#[test]
fn wheels_on_disk_get_absolute_urls() {
    let text = r#"version = 1
[[package]]
name = "demo"
source = { virtual = "." }
dependencies = [{ name = "a" }, { name = "b" }]
[[package]]
name = "a"
version = "1"
source = { registry = "wheels" }
wheels = [{ path = "a-1-py3-none-any.whl" }]
[[package]]
name = "b"
version = "1"
source = { path = "wheels/b-1-py3-none-any.whl" }
wheels = [{ filename = "b-1-py3-none-any.whl", hash = "sha256:00" }]"#;
    let folder = Folder::with(&[("uv.lock", text)]);
    let urls: Vec<_> =
        folder.read("uv.lock").locked.iter().map(|package| package.wheels[0].url.clone()).collect();
    let url =
        |name| format!("file://{}/{name}-1-py3-none-any.whl", folder.path("wheels").display());
    assert_eq!(urls, [url("a"), url("b")]);
}

#[test]
fn errors_give_the_line_and_the_cause() {
    assert_eq!(
        Folder::with(&[("uv.lock", &lock())]).show("uv.lock[cpu,gpu]"),
        "DIR/uv.lock:3: the project declares that the extras `cpu` and `gpu` conflict; choose one"
    );
    assert_eq!(
        show("uv.lock", &lock().replace("name = 'ninja'", "name = 'other'")),
        "DIR/uv.lock:32: the dependency `ninja` does not match exactly one locked package; run `uv lock`"
    );
    assert!(
        show("uv.lock", "version = 2").starts_with("DIR/uv.lock:1: cuready reads only version 1")
    );
}
