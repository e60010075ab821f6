//! No password is shown or stored, wherever it is given and however it is written.

use cuready_fixtures::write_tree;

use super::{KIT, SCAN, assert_native, small};
use crate::run;

/// As users type them, without percent-encoding. Each piece holds `hunter` or `7777`.
const PASSWORDS: [&str; 9] = [
    "hunter@hunter",
    "hunter/hunter",
    "7777/hunter",
    "7777#hunter",
    "7777?hunter=hunter",
    "hunter@localhost:7777/hunter",
    "hunter\\hunter%zz",
    "hunter hunter",
    "[hunter]\"é'",
];

#[test]
fn an_odd_password_is_never_shown_or_cached() {
    let index = small();
    for password in PASSWORDS {
        let server = format!("http://bob:{password}@{}", index.host);
        let (simple, file) = (format!("{server}/simple"), format!("{server}/files/{KIT}"));
        let files = [
            ("pip.conf", format!("[global]\nindex-url = {simple}\nextra-index-url = {simple}")),
            ("damaged.conf", format!("[global]\n{server}\n{server}")),
            ("uv.toml", format!("[[index]]\nurl = \"{simple}\"\ndefault = true")),
        ];
        write_tree(index.home.0.path(), files);
        let variables = [
            ("PIP_INDEX_URL", &*simple),
            ("PIP_EXTRA_INDEX_URL", &simple),
            ("PIP_FIND_LINKS", &simple),
            ("UV_INDEX", &simple),
            ("PIP_PROXY", &server),
            ("http_proxy", server.trim_start_matches("http://")),
            ("PIP_CONFIG_FILE", "pip.conf"),
            ("PIP_CONFIG_FILE", "damaged.conf"),
            ("UV_CONFIG_FILE", "uv.toml"),
        ];
        let arguments: [(&str, &[&str]); 6] = [
            (SCAN, &["--index-url", &simple]),
            ("find kit --gpu a100 --driver 580", &["--index-url", &simple]),
            ("find --gpu a100 --driver 580", &[&file]),
            ("scan --json", &[&file]),
            ("scan", &[&file.replace("http:", "ftp:")]),
            ("scan", &[&format!("pypi:kit @ {file}")]),
        ];
        let mut commands = Vec::new();
        for (name, value) in variables {
            for args in [SCAN, "scan pypi:absent"] {
                let mut command = index.command(args);
                // Whatever a password is taken for, the request ends at the mock.
                command.env("all_proxy", format!("http://{}", index.host)).env(name, value);
                commands.push(command);
            }
        }
        for (args, more) in arguments {
            let mut command = index.command(args);
            command.env("all_proxy", format!("http://{}", index.host)).args(more);
            commands.push(command);
        }
        for mut command in commands {
            let said = run(command.env("PIP_RETRIES", "0"));
            let all = (said.stdout + &said.stderr).replace(&index.host, "");
            let is_clean = !all.contains("hunter") && !all.contains("7777");
            assert!(all.len() > 30 && is_clean, "{command:?}: {all}");
        }
    }
    let cached = index.home.shell("find .cache -type f -exec cat {} + | tr -cd '[:print:]'");
    assert!(cached.contains("kit/k.so") && !cached.contains("hunter"), "{cached}");
}

#[test]
fn a_named_indexs_password_is_sent_as_it_was_given() {
    let index = small();
    let variables = [
        ("UV_DEFAULT_INDEX", &*format!("our-own=http://{}/simple", index.host)),
        ("UV_INDEX_OUR_OWN_USERNAME", "bob"),
        ("UV_INDEX_OUR_OWN_PASSWORD", "a/b#%41@ é"),
    ];
    assert_native(&run(index.command(SCAN).env_remove("PIP_INDEX_URL").envs(variables)));
    assert!(index.state().requests[0].contains("Basic Ym9iOmEvYiMlNDFAIMOp"));
}
