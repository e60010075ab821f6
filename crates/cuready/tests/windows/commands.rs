//! The other commands on Windows.

use std::fs;
use std::time::{Duration, Instant};

use cuready_fixtures::{fatbin, ptx};

use crate::common::{cuready, run, text};
use crate::wine::{Windows, is_available};

const NO_IMAGE: &str = "CUDA~error:~no~kernel~image~is~available~for~execution~on~the~device";

/// What a program has written to a file, once it has.
fn written(windows: &Windows, name: &str) -> String {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        match fs::read_to_string(windows.path(name)) {
            Ok(text) if !text.is_empty() => return text.lines().next().unwrap().to_owned(),
            _ => assert!(Instant::now() < deadline, "{name} was not written"),
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn devices_and_check_show_the_driver_and_its_model() {
    if !is_available() {
        return;
    }
    let windows = Windows::after("env FAKE_NVML=model:1");
    let host = &windows.run("check --json").json()["host"];
    assert_eq!(host["driver"], "580.88");
    assert_eq!(host["gpus"][0]["driver_model"], "TCC");
    assert!(windows.run("check").stdout.contains("8.0 GiB, TCC, ran a kernel"));
    assert_eq!(windows.run("devices --json").json()["devices"][0]["target"], "sm_89");
    assert!(windows.run("check --root .").stderr.contains("cannot be used on Windows"));
}

#[test]
fn a_hung_probe_does_not_outlive_the_command() {
    if !is_available() {
        return;
    }
    let windows = Windows::after("env FAKE_FAULT=cuInit:hang; env FAKE_PID=C:\\m\\probe.txt");
    let mut check = windows.cuready("check --timeout 60").spawn().unwrap();
    let which = format!("which --pid {}", written(&windows, "probe.txt"));
    assert!(windows.run(&which).stdout.contains("nvcuda.dll 580.88"));
    check.kill().and(check.wait()).unwrap();
    let deadline = Instant::now() + Duration::from_secs(30);
    while windows.run(&which).status == 0 {
        assert!(Instant::now() < deadline, "the probe still runs");
    }
    assert!(windows.run(&which).stderr.contains("process"));
}

#[test]
fn which_follows_the_order_of_windows() {
    if !is_available() {
        return;
    }
    let windows = Windows::after(
        "exe app/app.exe imports=cudart64_12.dll; dll app/cudart64_12.dll; dll cudart64_12.dll; dll cuda/cudart64_12.dll
env WINEPATH=C:\\m\\cuda",
    );
    let report = windows.run("which --json app\\app.exe").json();
    let libraries = report["which"][0]["libraries"].as_array().unwrap();
    let runtime = libraries.iter().find(|library| library["name"] == "cudart64_12.dll").unwrap();
    assert_eq!(
        [&runtime["path"], &runtime["source"]],
        ["C:/m/app/cudart64_12.dll", "program-folder"]
    );
    let shadows = runtime["shadows"].as_array().unwrap().iter().map(|other| text(&other["why"]));
    assert_eq!(
        shadows.collect::<Vec<_>>(),
        ["found through the working folder", "found through PATH"]
    );
    // Windows has a DLL of its own whose name starts like NPP's.
    assert!(!windows.run("which").stdout.contains("npptools"));
}

#[test]
fn run_passes_output_and_status_on_and_explains_a_failure() {
    if !is_available() {
        return;
    }
    let windows = Windows::after("exe app.exe kernels=75; exe lame.exe imports=cudart64_12.dll");
    let fine = windows.run("run -- app.exe say one say two");
    assert_eq!((fine.status, &*fine.stdout, &*fine.stderr), (0, "one\r\ntwo\r\n", ""));

    let failing =
        format!("run --report r.json -- app.exe load nvcuda.dll sleep 400 fail {NO_IMAGE}");
    let failed = windows.run(&failing);
    assert_eq!(failed.status, 3);
    assert!(failed.stderr.starts_with("CUDA error: no kernel image"), "{}", failed.stderr);
    assert!(
        failed.stderr.contains("app.exe has no code for the RTX 0 (sm_89)"),
        "{}",
        failed.stderr
    );

    // A file is the program's own to write, and is read afterwards.
    let log = fs::File::create(windows.path("log.txt")).unwrap();
    windows.cuready(&failing).stdout(log.try_clone().unwrap()).stderr(log).status().unwrap();
    assert!(
        fs::read_to_string(windows.path("log.txt")).unwrap().contains("error[no-kernel-image]")
    );

    // Windows prints nothing for a missing DLL.
    let refused = windows.run("run --report r.json -- lame.exe");
    assert!(refused.stderr.contains("lame.exe needs cudart64_12.dll"), "{}", refused.stderr);
    let report: serde_json::Value =
        serde_json::from_slice(&fs::read(windows.path("r.json")).unwrap()).unwrap();
    assert_eq!(report["run"]["status"], 0xc000_0135_u32.cast_signed());
    assert_eq!(windows.run("run -- nothing").status, 127);
}

#[test]
fn run_starts_a_batch_file_by_its_name() {
    if !is_available() {
        return;
    }
    let windows =
        Windows::after("put bin/go.bat @echo started %1\\n@exit /b 7; env WINEPATH=C:\\m\\bin");
    let done = windows.run("run -- go now");
    assert_eq!((done.status, done.stdout.trim()), (7, "started now"));
}

#[test]
fn files_and_logs_get_the_answers_that_they_get_on_linux() {
    if !is_available() {
        return;
    }
    let mut windows = Windows::after("dll build/größe.dll kernels=89");
    windows.put("build/sub/k.fatbin", fatbin("80 89"));
    windows.put("k.ptx", ptx("90", "8.0"));
    let line =
        "RuntimeError: CUDA error: no kernel image is available for execution on the device\r\n";
    // This is how Windows PowerShell's `>` writes.
    windows.put(
        "log.txt",
        [0xfeff]
            .into_iter()
            .chain(line.encode_utf16())
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    let on_linux = |line: &str| run(cuready(line.split(' ')).current_dir(windows.path("")));
    for line in ["scan build --gpu 8.9 --json", "explain log.txt --json"] {
        assert_eq!(windows.run(line).json(), on_linux(line).json(), "{line}");
    }
    let repair = "repair k.ptx --gpu 7.5 --assembler none -o";
    assert_eq!(
        [
            windows.run(&format!("{repair} a.ptx")).status,
            on_linux(&format!("{repair} b.ptx")).status
        ],
        [0, 0]
    );
    assert_eq!(fs::read(windows.path("a.ptx")).unwrap(), fs::read(windows.path("b.ptx")).unwrap());
    assert!(windows.run(&format!("{repair} .\\K.PTX")).stderr.contains("that is the input"));
}

#[test]
fn snapshots_cross_between_the_systems() {
    if !is_available() {
        return;
    }
    let mut windows = Windows::after(
        "exe Users/Alice~Smith/secret/app.exe kernels=89 imports=cudart64_12.dll
env CUDA_PATH=C:\\Users\\Alice Smith\\secret; env COMPUTERNAME=gpu-host-7",
    );
    let target = "C:\\m\\Users\\Alice~Smith\\secret\\app.exe";
    let on_linux = |line: &str| run(cuready(line.split(' ')).current_dir(windows.path("")));
    assert_eq!(windows.run(&format!("snapshot --no-redact -o whole.json {target}")).status, 0);
    assert_eq!(
        on_linux("--from whole.json --json").json(),
        windows.run(&format!("check --json {target}")).json()
    );
    assert_eq!(windows.run(&format!("snapshot -o public.json {target}")).status, 0);
    let public = fs::read_to_string(windows.path("public.json")).unwrap();
    assert!(["Alice", "Smith", "secret"].iter().all(|word| !public.contains(word)), "{public}");

    let released = include_str!("../cli/snapshots/format-1.json");
    let expected = run(&mut cuready([
        "--json",
        "--from",
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/snapshots/format-1.json"),
    ]));
    windows.put("linux.json", released);
    assert_eq!(windows.run("--json --from linux.json").json(), expected.json());
    assert!(windows.run("diff linux.json whole.json").stdout.contains("WDDM"));
}
