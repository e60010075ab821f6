//! `which`, against what the real loader does with the same files.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::fake_host::FakeHost;
use crate::{common, cuready, run, text};

const COPIES: &str = "cc a/libcudart.so.99; cc b/libcudart.so.99; cc c/libcudart.so.99";

/// Starts `linked.c`, and gives the CUDA libraries in its memory.
fn start(mut command: Command) -> (Child, BTreeSet<String>) {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let paths = lines
        .take_while(|line| line != "end")
        .filter_map(|line| Some(line[line.find(" /")? + 1..].to_owned()));
    let libraries =
        paths.filter(|path| path.rsplit('/').next().unwrap().starts_with("libcu")).collect();
    (child, libraries)
}

fn stop(mut child: Child) {
    drop(child.stdin.take());
    child.wait().unwrap();
}

fn libraries(report: &Value, subject: usize) -> &Vec<Value> {
    report["which"][subject]["libraries"].as_array().unwrap()
}

fn predicted(report: &Value) -> BTreeSet<String> {
    let libraries = libraries(report, 0).iter().filter(|it| text(&it["name"]).starts_with("libcu"));
    libraries.filter_map(|library| Some(library["path"].as_str()?.to_owned())).collect()
}

fn runtime(report: &Value) -> &Value {
    libraries(report, 0).iter().find(|library| library["name"] == "libcudart.so.99").unwrap()
}

#[test]
fn the_prediction_is_what_the_real_loader_does() {
    let (old, new) = ("-Wl,--disable-new-dtags,-rpath,", "-Wl,--enable-new-dtags,-rpath,");
    let app = "cc app a/libcudart.so.99";
    let through = "cc a/libown.so a/libcudart.so.99";
    for (steps, folder, source) in [
        (format!("{app} {old}$ORIGIN/a; search b"), "a", "rpath"),
        (format!("{app} {new}$ORIGIN/a; search b"), "b", "ld-library-path"),
        (format!("{app} {new}/none:${{ORIGIN}}/c:$ORIGIN/a"), "c", "runpath"),
        (format!("{app} {old}$ORIGIN/a; env LD_PRELOAD=$ROOT/c/libcudart.so.99"), "c", "preload"),
        (format!("{app}; env LD_LIBRARY_PATH=/none;b:lib"), "b", "ld-library-path"),
        (
            format!("{app}; link libcudart.so.99 c/libcudart.so.99; env LD_LIBRARY_PATH=lib::b"),
            "c",
            "ld-library-path",
        ),
        (format!("{app}; link d/libcudart.so.99 gone; search b; search d"), "b", "ld-library-path"),
        (format!("{through}; cc app a/libown.so {old}$ORIGIN/c:$ORIGIN/a; search b"), "c", "rpath"),
        (format!("{through} {new}$ORIGIN/../b; cc app a/libown.so {old}$ORIGIN/a"), "b", "runpath"),
        (
            format!(
                "{through} {old}$ORIGIN; cc app a/libown.so a/libcudart.so.99 {new}$ORIGIN/c:$ORIGIN/a"
            ),
            "c",
            "runpath",
        ),
        (format!("cc c/app a/libcudart.so.99 {new}$ORIGIN; link app c/app"), "c", "runpath"),
        (format!("cc s/libcuda.so.1; {app} {old}$ORIGIN/s:$ORIGIN/a"), "a", "rpath"),
    ] {
        let host = FakeHost::after(&format!("{COPIES}; {steps}"));
        let mut program = host.within(Command::new(host.path("app")));
        program.arg("libcuda.so.1");
        let (child, loaded) = start(program);
        // Under qemu the running program is qemu, whose own search says nothing of this one's.
        let is_emulated =
            !fs::read_link(format!("/proc/{}/exe", child.id())).unwrap().ends_with("app");
        let live =
            (!is_emulated).then(|| host.run(&format!("which --json --pid {}", child.id())).json());
        stop(child);
        for report in [host.run("which ./app --json").json()].into_iter().chain(live) {
            assert_eq!(predicted(&report), loaded, "{steps}");
            assert_eq!(
                runtime(&report)["path"],
                host.path(folder).join("libcudart.so.99").to_str().unwrap()
            );
            assert_eq!(runtime(&report)["source"], source, "{steps}");
        }
    }
}

#[test]
fn a_runpath_is_not_inherited_and_the_miss_is_a_finding() {
    let host = FakeHost::after(&format!(
        "{COPIES}; cc a/libown.so a/libcudart.so.99; cc app a/libown.so -Wl,--enable-new-dtags,-rpath,$ORIGIN/a"
    ));
    assert!(
        run(&mut host.within(Command::new(host.path("app"))))
            .stderr
            .contains("libcudart.so.99: cannot open")
    );
    let which = host.run("which app --json");
    assert_eq!((which.status, which.findings()), (1, vec!["error library-missing".to_owned()]));
}

#[test]
fn a_file_for_another_machine_is_skipped_and_shadowed_ones_are_listed() {
    let host = FakeHost::after(&format!(
        "{COPIES}; cc app a/libcudart.so.99; search c; search b; search a"
    ));
    let mut foreign = fs::read(host.path("a/libcudart.so.99")).unwrap();
    foreign[18] = 243;
    host.put("a/libcudart.so.99", foreign);
    let (child, loaded) = start(host.within(Command::new(host.path("app"))));
    stop(child);
    let report = host.run("which app --json").json();
    assert_eq!(loaded, BTreeSet::from([text(&runtime(&report)["path"]).to_owned()]));
    assert_eq!(runtime(&report)["skipped"][0]["why"], "is for another architecture");
    assert!(text(&runtime(&report)["shadows"][0]["path"]).ends_with("c/libcudart.so.99"));
    assert!(host.run("which").stdout.contains("libcuda.so.1 580.65.06 => "));
}

/// In a mount namespace, where the test can have an `ld.so.cache` and a file system of its own.
#[test]
fn the_cache_is_read_in_both_formats_and_inside_a_container() {
    let can_unshare =
        Command::new("unshare").args(["-rm", "true"]).status().is_ok_and(|it| it.success());
    if !common::has_or_skips(can_unshare, "a mount namespace") {
        return;
    }
    let host = FakeHost::after(&format!(
        "{COPIES}; cc app a/libcudart.so.99; put inside/empty; put ld.conf $ROOT/inside\\n$ROOT/c"
    ));
    for format in ["new", "compat"] {
        let script = format!(
            "mount --bind b inside && /sbin/ldconfig -c {format} -C cache -f ld.conf -X -i && mount --bind cache /etc/ld.so.cache && exec ./app"
        );
        let mut command = Command::new("unshare");
        command
            .args(["-rm", "sh", "-c", &script])
            .current_dir(host.path(""))
            .env_remove("LD_LIBRARY_PATH");
        let (child, loaded) = start(command);
        let report =
            run(&mut cuready(["which", "--json", "--pid", &child.id().to_string()])).json();
        stop(child);
        assert!(!loaded.is_empty() && predicted(&report) == loaded);
        assert_eq!(runtime(&report)["source"], "cache");
        assert_eq!(runtime(&report)["shadows"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn two_processes_show_only_what_differs_and_deleted_files_are_marked() {
    let mut host = FakeHost::after(&format!("{COPIES}; cc app a/libcudart.so.99; search a"));
    let begin = |host: &FakeHost| {
        let mut program = host.within(Command::new(host.path("app")));
        program.arg("libcuda.so.1");
        start(program).0
    };
    let (before, twin) = (begin(&host), begin(&host));
    host.step("rm lib/libcuda.so.580.65.06; libcuda lib/libcuda.so.590.44.01");
    let after = begin(&host);
    let compare = |other: &Child, format: &str| {
        host.run(&format!("which --pid {} --pid {} {format}", before.id(), other.id()))
    };
    let report = compare(&after, "--json").json();
    let facts = |subject| -> Vec<_> {
        libraries(&report, subject)
            .iter()
            .map(|it| format!("{} {}", it["version"], it["deleted"]))
            .collect()
    };
    assert_eq!([facts(0), facts(1)], [["\"580.65.06\" true"], ["\"590.44.01\" false"]]);
    assert!(compare(&after, "").stdout.contains("libcuda.so.1 580.65.06 (deleted) => "));
    assert_eq!(compare(&twin, "").stdout, "these processes have the same CUDA libraries\n");
    [before, twin, after].into_iter().for_each(stop);
}

#[test]
fn nothing_is_executed_and_bad_input_is_named() {
    let host =
        FakeHost::after("cc app; put script #!$ROOT/app -x; put notes words; link loop loop");
    host.put("cut", &fs::read(host.path("app")).unwrap()[..900]);
    let which = host.run("which script --json");
    assert_eq!(which.json()["which"][0]["program"], host.path("app").to_str().unwrap());
    run(Command::new("mkfifo").arg(host.path("pipe")));
    for name in ["./absent", "notes", "cut", "./loop", "./pipe", "./lib", "--pid 4194999"] {
        let which = host.run(&format!("which {name}"));
        assert!(
            which.status == 2 && which.stderr.contains(name.split(' ').next_back().unwrap()),
            "{name}"
        );
    }
}

#[test]
fn a_damaged_program_never_causes_a_panic() {
    let host = FakeHost::after(&format!(
        "{COPIES}; cc app a/libcudart.so.99 -Wl,-rpath,$ORIGIN/a,-z,noseparate-code"
    ));
    let whole = fs::read(host.path("app")).unwrap();
    let mut statuses = BTreeSet::new();
    for seed in 0..200 {
        let mut damaged = whole.clone();
        for spot in cuready_fixtures::noise(3 * 40, seed * 2).as_chunks::<3>().0 {
            damaged[usize::from(u16::from_le_bytes([spot[0], spot[1]])) % 4096] = spot[2];
        }
        host.put("damaged", damaged);
        let which = host.run("which damaged");
        assert!(
            !which.stderr.contains("panicked") && which.status >= 0,
            "{seed}: {}",
            which.stderr
        );
        statuses.insert(which.status);
    }
    assert_eq!(statuses, BTreeSet::from([0, 1, 2]));
}
