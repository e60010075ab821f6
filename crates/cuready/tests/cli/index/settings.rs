//! Which indexes are asked under pip's and uv's settings.
//!
//! The mock is also the proxy for https, so a request that is meant for PyPI ends there and is seen.

use std::process::Command;

use cuready_fixtures::write_tree;
use serde_json::json;

use super::{KIT, SCAN, answer, assert_fails, assert_native, small};
use crate::mock_index::MockIndex;
use crate::{Run, has, run};

/// Files and variables, by name. A variable's name starts with `$`, and `URL` is the mock's.
type Settings<'a> = &'a [(&'a str, &'a str)];

const CONF: &str = ".config/pip/pip.conf";
const PROJECT: &str = "pyproject.toml";
const OURS: &str = "[global]\nindex-url = URL/ours\n";
const OTHER: &str = "[global]\nindex-url = URL/other\n";

/// Each with the indexes that pip asks.
const READ_BY_PIP: &[(Settings, &str)] = &[
    (&[], "PyPI"),
    (&[(CONF, "# ours\r\n[global] # mirror\r\nINDEX_URL: URL/ours\r\n")], "ours"),
    (&[(CONF, "[global]\r  timeout = 5\r  --pypi-url = URL/ours\r")], "ours"),
    (&[(CONF, "[global]\ncache-dir = C:\\pip\\\nindex-url = URL/ours\n")], "ours"),
    (&[(CONF, "[DEFAULT]\nindex-url = URL/ours\n[global]\ntimeout = 3\n")], "ours"),
    (
        &[(
            CONF,
            "[global]\nindex-url=URL/a\nextra-index-url =\n  URL/b\n# URL/c\n  ; d\n\n  URL/e",
        )],
        "a b e",
    ),
    (&[(CONF, "[global]\nextra-index-url = URL/ours\n")], "PyPI ours"),
    (&[(".pip/pip.conf", "[install]\nindex-url = URL/ours\n"), (CONF, OTHER)], "ours"),
    (&[(".pip/pip.conf", OTHER), (CONF, OURS)], "ours"),
    (&[("$XDG_CONFIG_DIRS", "a:b"), ("a/pip/pip.conf", OTHER), ("b/pip/pip.conf", OURS)], "ours"),
    (&[("$PIP_CONFIG_FILE", "named"), ("named", OURS), (CONF, OTHER)], "ours"),
    (&[("$PIP_CONFIG_FILE", "absent"), (CONF, OURS)], "ours"),
    (&[("$PIP_INDEX_URL", ""), (CONF, OURS)], "ours"),
    (&[("$PIP_index_url", "URL/ours"), (CONF, OTHER)], "ours"),
    (&[(CONF, OURS), ("$PIP_FIND_LINKS", "URL/flat/ absent")], "flat ours"),
];

fn configured(index: &MockIndex, settings: Settings, command: &mut Command) -> Run {
    let url = format!("http://{}", index.host);
    command.env_remove("PIP_INDEX_URL").env_remove("PIP_CONFIG_FILE").env_remove("UV_NO_CONFIG");
    command.env("https_proxy", &url).env("PIP_RETRIES", "0");
    for (name, text) in settings {
        let text = text.replace("URL/", &format!("{url}/"));
        match name.strip_prefix('$') {
            Some(variable) => drop(command.env(variable, text)),
            None => write_tree(index.home.0.path(), [(name, text)]),
        }
    }
    run(command)
}

/// The first folder of each request's path, in order.
fn asked(index: &MockIndex) -> String {
    let name = |head: &String| match head.starts_with("CONNECT pypi.org:443") {
        true => Some("PyPI".to_owned()),
        false => Some(head.strip_prefix("GET /")?.split('/').next()?.to_owned()),
    };
    let mut names: Vec<_> = index.state().requests.iter().filter_map(name).collect();
    names.dedup();
    names.join(" ")
}

fn scan(index: &MockIndex, settings: Settings) -> Run {
    configured(index, settings, &mut index.command(SCAN))
}

#[track_caller]
fn assert_asks(settings: Settings, expected: &str) {
    let index = MockIndex::new();
    let said = scan(&index, settings).stderr;
    // The mock speaks no TLS, so the scan ends at PyPI.
    let expected = expected.split_inclusive("PyPI").next().unwrap();
    assert_eq!(asked(&index), expected, "{settings:?}: {said}");
}

/// A machine's own settings would lead the tests to its index.
fn has_system_settings() -> bool {
    let files =
        ["/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/uv/uv.toml", "/etc/xdg/uv/uv.toml"];
    let text: String = files.iter().flat_map(std::fs::read_to_string).collect();
    let is_clean = !["index", "links", "proxy"].iter().any(|word| text.contains(word));
    !crate::common::has_or_skips(is_clean, "a system that sets no index or proxy in /etc")
}

#[test]
fn pips_settings_lead_to_the_indexes_that_pip_asks() {
    if has_system_settings() {
        return;
    }
    READ_BY_PIP.iter().for_each(|(settings, expected)| assert_asks(settings, expected));
    assert_asks(&[(CONF, &format!("\u{feff}{OURS}"))], "ours");
    assert_asks(&[("$VIRTUAL_ENV", "env"), ("env/pip.conf", OURS), (CONF, OTHER)], "ours");
    assert_asks(&[("$PATH", "env/bin"), ("env/bin/pip", ""), ("env/pip.conf", OURS)], "ours");
}

#[test]
fn the_real_pip_asks_those_indexes() {
    if has_system_settings() || !has("pip") {
        return;
    }
    for (settings, expected) in READ_BY_PIP {
        let (index, mut pip) = (MockIndex::new(), Command::new("pip"));
        pip.args(["install", "--target", "out", "--disable-pip-version-check", "kit"]);
        pip.current_dir(index.home.0.path()).env_clear().env("HOME", index.home.0.path());
        let said = configured(&index, settings, pip.env("PATH", env!("PATH"))).stderr;
        assert_eq!(asked(&index), *expected, "{settings:?}: {said}");
    }
}

const EXPLICIT: &str = "[[tool.uv.index]]\nname = 'n'\nurl = 'URL/ours'\nexplicit = true\n";

#[test]
fn uvs_settings_lead_to_the_indexes_that_uv_asks() {
    if has_system_settings() {
        return;
    }
    let pin = |entry: &str| format!("[tool.uv.sources]\nKit = {entry}\n{EXPLICIT}");
    let (pinned, elsewhere) =
        (pin("{ index = 'n' }"), pin("[{ index = 'n', marker = 'sys_platform == \"win32\"' }]"));
    let workspace = "[tool.uv.workspace]\nmembers = ['parts/*']\n";
    let cases: &[(Settings, &str)] = &[
        (&[(PROJECT, EXPLICIT)], "PyPI"),
        (&[(PROJECT, &pinned)], "ours"),
        (&[(PROJECT, &pinned), (CONF, OTHER)], "ours"),
        (&[(PROJECT, &elsewhere)], "PyPI"),
        (&[(PROJECT, workspace), ("parts/a/pyproject.toml", &pinned)], "ours"),
        (&[("uv.toml", "index-url = 'URL/b'\n[[index]]\nurl = 'URL/a'")], "a b"),
        (&[(".config/uv/uv.toml", "index-url = 'URL/ours'"), (PROJECT, "[tool.uv]")], "ours"),
        (&[("$UV_INDEX", "n=URL/a"), ("$UV_DEFAULT_INDEX", "URL/b")], "a b"),
        (&[("uv.toml", "find-links = ['URL/flat/']\nindex-url = 'URL/ours'")], "flat ours"),
        // Where both programs are set up, PyPI never takes the place of an index of either.
        (&[("$UV_INDEX", "URL/a"), (CONF, OURS)], "a ours"),
        (&[("$UV_INDEX", "URL/a"), ("$PIP_EXTRA_INDEX_URL", "URL/b")], "a b PyPI"),
        (&[("$UV_DEFAULT_INDEX", "URL/a"), ("$PIP_EXTRA_INDEX_URL", "URL/b")], "a"),
    ];
    cases.iter().for_each(|(settings, expected)| assert_asks(settings, expected));
}

#[test]
fn what_cannot_be_followed_is_refused_before_any_request() {
    if has_system_settings() {
        return;
    }
    let cases: &[(Settings, &str)] = &[
        (&[(CONF, "index-url = URL/ours")], "pip.conf: line 1 comes before any section"),
        (&[(CONF, "[global]\nhttp\n")], "pip.conf: line 2 is not of the form"),
        (&[(CONF, "[global]\n[global]\n")], "line 2 repeats a section"),
        (&[(CONF, "[global]\nindex-url = URL/ours\nindex_url =")], "line 3 repeats a key"),
        (&[(CONF, "[Global]\nindex-url = URL/ours")], "is in neither [global] nor [install]"),
        (&[(CONF, "[DEFAULT]\nindex-url = URL/ours")], "is in neither [global] nor [install]"),
        (&[(CONF, "[global]\ntimeout = 5\n index-url = URL/ours")], "index-url is indented"),
        (&[(CONF, "[global]\nindex-url = 'URL/ours'")], "is not an http or https address"),
        (&[(CONF, "[global]\nextra-index-url = /srv/ours")], "is not an http or https address"),
        (&[(CONF, "[install]\nno-index = yes")], "is set to use no index"),
        (&[("$PIP_CONSTRAINT", "c.txt"), ("c.txt", "-i URL/ours")], "may name an index"),
        (&[("$UV_OFFLINE", "1")], "to stay offline"),
        (&[("$UV_CONFIG_FILE", "absent")], "UV_CONFIG_FILE names no file"),
        (&[("uv.toml", "index_url = 'URL/ours'")], "has the key index_url"),
        (&[("uv.toml", "[[index]]\nurl = 'URL/ours'\nformat = 'flat'")], "is a flat list"),
        (&[(PROJECT, "[tool.uv]\nindex-url = URL/ours")], "line 2 cannot be read"),
        (&[(PROJECT, "[tool.uv.sources]\nkit = { git = 'URL/kit' }")], "source that is no index"),
        (&[(PROJECT, "[tool.uv.sources]\nkit = { index = 'n' }")], "that it does not define"),
    ];
    for (settings, why) in cases {
        let index = MockIndex::new();
        assert_fails(&scan(&index, settings), why);
        assert_eq!(asked(&index), "", "{settings:?}");
    }
}

#[test]
fn a_private_index_that_refuses_is_not_passed_over_for_pypi() {
    if has_system_settings() {
        return;
    }
    for status in ["401 No", "403 No", "500 Broken"] {
        let index = MockIndex::new();
        index.state().faults = vec![("/ours", answer(status))];
        assert_fails(&scan(&index, &[("$UV_INDEX", "URL/ours")]), &status[..3]);
        assert_eq!(asked(&index), "ours");
    }
}

#[test]
fn uvs_strategy_decides_between_indexes() {
    if has_system_settings() {
        return;
    }
    let (first, second) = (small(), MockIndex::new());
    let newer = first.state().files[&format!("/files/{KIT}")].1.clone();
    second.publish("kit-2.0-py3-none-any.whl", newer, json!({}));
    let version = |strategy, wanted: &str| {
        let default = format!("http://{}/simple", second.host);
        let settings = [
            ("$UV_INDEX", "URL/simple"),
            ("$UV_DEFAULT_INDEX", &default),
            ("$UV_INDEX_STRATEGY", strategy),
        ];
        let command = &mut first.command(&format!("scan --json pypi:{wanted}"));
        configured(&first, &settings, command).json()["targets"][0]["release"]["version"].clone()
    };
    assert_eq!([version("", "kit"), version("", "kit>1")], [json!("1.0"), json!(null)]);
    let strategy = "unsafe-first-match";
    assert_eq!([version(strategy, "kit"), version(strategy, "kit>1")], ["1.0", "2.0"]);
    assert_eq!(version("unsafe-best-match", "kit"), "2.0");
}

#[test]
fn a_local_wheel_that_would_be_installed_is_named() {
    let index = small();
    let scan = || run(index.command(SCAN).env("PIP_FIND_LINKS", "house"));
    let older = ["house/kit-0.9-py3-none-any.whl", "house/kit_more-3.0-py3-none-any.whl"];
    write_tree(index.home.0.path(), older.map(|name| (name, "")));
    assert_native(&scan());
    write_tree(index.home.0.path(), [("house/Kit-1.1-py3-none-any.whl", "")]);
    assert_fails(&scan(), "house/Kit-1.1-py3-none-any.whl; name that file instead");
}

#[test]
fn the_install_command_names_an_index_that_a_package_is_pinned_to() {
    let index = small();
    let project = format!("[tool.uv.sources]\nkit = {{ index = 'n' }}\n{EXPLICIT}");
    let address = format!("http://bob:hunter2@{}/simple", index.host);
    write_tree(index.home.0.path(), [(PROJECT, project.replace("URL/ours", &address))]);
    let found = index.run("find kit --gpu a100 --driver 580 --json").json();
    let expected = format!("pip install kit==1.0 --index-url http://{}/simple", index.host);
    assert_eq!(found["release"]["install"], expected);
}
