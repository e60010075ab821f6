//! `pylock.toml`.

use cuready_manifest::Wheel;

use crate::{Folder, assert_lines, show};

const LOCK: &str = r#"lock-version = "1.0"
environments = ["sys_platform == 'win32'", "sys_platform == 'linux'"]
extras = ["gpu"]
default-groups = ["default"]
[[packages]]
name = "torch"
version = "2.7.0+cu128"
marker = "'gpu' in extras and sys_platform == 'linux'"
index = "https://a.test/cu128"
dependencies = [{ name = "numpy" }]
[[packages.wheels]]
url = "https://a.test/torch-2.7.0%2Bcu128-cp312-cp312-linux_x86_64.whl"
upload-time = 2025-04-23T14:00:00Z
size = 7
hashes = { sha256 = "AB" }
[[packages]]
name = "numpy"
marker = "'default' in dependency_groups"
index = "https://pypi.org/simple"
wheels = [{ path = "wheels/numpy-2.2-py3-none-any.whl" }]
[[packages]]
name = "pytest"
marker = "'dev' in dependency_groups"
[[packages]]
name = "direct"
archive = { url = "https://a.test/direct-1-py3-none-any.whl" }
[[packages]]
name = "apex"
vcs = { type = "git", url = "https://a.test/apex" }
[[packages]]
name = "old"
sdist = { url = "https://a.test/old-1.tar.gz" }
"#;

#[test]
fn markers_choose_the_packages() {
    let folder = Folder::with(&[("pylock.toml", LOCK)]);
    assert_lines(
        folder.show("pylock.toml[gpu]"),
        &[
            "direct @ https://a.test/direct-1-py3-none-any.whl",
            "torch",
            "locked direct 1",
            "locked numpy 2.2",
            "locked torch 2.7.0+cu128",
            "pin torch https://a.test/cu128",
            "Repository apex",
            "NoWheel old",
        ],
    );
    let wheel = Wheel {
        name: "torch-2.7.0+cu128-cp312-cp312-linux_x86_64.whl".into(),
        url: "https://a.test/torch-2.7.0%2Bcu128-cp312-cp312-linux_x86_64.whl".into(),
        sha256: Some("ab".into()),
        size: Some(7),
    };
    assert_eq!(folder.read("pylock.toml[gpu]").locked[2].wheels, [wheel]);
    let plain = folder.read("pylock.toml");
    assert_eq!(plain.locked.len(), 2);
    let path = folder.path("wheels/numpy-2.2-py3-none-any.whl");
    assert_eq!(plain.locked[1].wheels[0].url, format!("file://{}", path.display()));
}

#[test]
fn errors_give_the_line_and_the_cause() {
    for (old, new, error) in [
        ("\"1.0\"", "\"2.0\"", "1: cuready reads only `lock-version` 1"),
        (
            "'linux'\"]",
            "'darwin'\"]",
            "2: the lock was made for other platforms than Python 3.12.4 on linux x86_64",
        ),
        ("\"old\"", "''", "31: the package's name is empty"),
        ("name = \"old\"", "name = \"apex\"", "31: `apex` is locked twice for this platform"),
    ] {
        assert_eq!(
            show("pylock.toml", &LOCK.replace(old, new)),
            format!("DIR/pylock.toml:{error}")
        );
    }
}
