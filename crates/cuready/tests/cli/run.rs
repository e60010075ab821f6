//! `cuready run`: the cause and the file, when a program fails.

use serde_json::Value;

use crate::fake_host::FakeHost;
use crate::{Run, cuready, run, text};

const NO_IMAGE: &str = "say:CUDA error: no kernel image is available for execution on the device";
const EXTENSIONS: &str = "fatbin 80.bin 80; fatbin 90.bin 90
cc a/libgood.so -DFATBIN=\"90.bin\"; cc a/libold.so -DFATBIN=\"80.bin\" -DDEFINES=_Z4blurPf; cc a/libplain.so";

fn watch(host: &FakeHost, command: &[&str]) -> (Run, Value) {
    let mut watcher = host
        .within(cuready([&["run", "--root", ".", "--report", "why.json", "--"], command].concat()));
    let run = run(watcher.env("PATH", "/usr/bin:/bin"));
    (run, serde_json::from_slice(&std::fs::read(host.path("why.json")).unwrap()).unwrap())
}

/// Each finding as `severity cause confidence`, and the first as JSON.
fn findings(steps: &str, command: &[&str]) -> (Vec<String>, String) {
    let (run, report) = watch(&FakeHost::after(&format!("app app\n{steps}")), command);
    let label =
        |it: &Value| ["severity", "cause", "confidence"].map(|field| text(&it[field])).join(" ");
    let labels: Vec<_> = report["findings"].as_array().unwrap().iter().map(label).collect();
    assert_eq!(run.stderr.contains("cuready found"), !labels.is_empty(), "{}", run.stderr);
    assert_eq!(report["run"]["status"], run.status);
    (labels, report["findings"][0].to_string())
}

#[track_caller]
fn assert_finds(steps: &str, command: &[&str], labels: &[&str], parts: &[&str]) {
    let (found, first) = findings(steps, command);
    assert!(found == labels && parts.iter().all(|it| first.contains(it)), "{found:?}: {first}");
}

#[test]
fn the_one_library_without_code_is_named() {
    let command =
        ["./app", "libcuda.so.1", "a/libgood.so", "a/libold.so", "a/libplain.so", NO_IMAGE, "1"];
    assert_finds(
        EXTENSIONS,
        &command,
        &["error no-kernel-image likely"],
        &["libold.so has no code", "sm_80", "stderr, line 1"],
    );
}

#[test]
fn among_several_the_kernels_name_decides() {
    let steps = format!("{EXTENSIONS}; cc a/libother.so -DFATBIN=\"80.bin\"");
    let loads = ["./app", "libcuda.so.1", "a/libold.so", "a/libother.so", NO_IMAGE];
    assert_finds(
        &steps,
        &[&loads[..], &["1"]].concat(),
        &["error no-kernel-image possible"; 2],
        &["one of 2"],
    );
    let logged =
        ["log:Kernel (_Z4blurPf) cannot be found in library due to compilation error", "1"];
    assert_finds(
        &steps,
        &[&loads[..], &logged].concat(),
        &["error no-kernel-image proven"],
        &["libold.so has no code"],
    );
}

#[test]
fn a_library_that_was_not_loaded_is_not_blamed() {
    let (_, first) =
        findings(EXTENSIONS, &["./app", "libcuda.so.1", "a/libgood.so", NO_IMAGE, "1"]);
    assert!(first.contains("no-kernel-image") && !first.contains(".so"), "{first}");
}

#[test]
fn a_child_in_another_folder_is_followed_and_its_silence_too() {
    let steps = "fatbin 80.bin 80; cc build/tool -DFATBIN=\"80.bin\" -Llib -l:libcuda.so.1";
    let script = "cd build && sleep 1 | ./tool > /dev/null; echo '[CUDA][E] Returning 209 (CUDA_ERROR_NO_BINARY_FOR_GPU) from cuLaunchKernel' > $CUDA_LOG_FILE; exit $0";
    assert_finds(
        steps,
        &["sh", "-c", script, "1"],
        &["error no-kernel-image likely"],
        &["tool has no code", "the driver's log, line 1"],
    );
    assert_finds(steps, &["sh", "-c", script, "0"], &["warning no-kernel-image likely"], &[]);
}

#[test]
fn a_ptx_file_is_found_by_its_name_or_beside_the_program() {
    let steps =
        "put new.ptx .version 9.3\\n.target sm_80\\n.address_size 64\\n.visible .entry k() { ret;}";
    let error = "say:CUDA_ERROR_UNSUPPORTED_PTX_VERSION";
    let script = steps.replace("put new", "put job.py load('far/new.ptx')\nput far/new");
    assert_finds(
        &script,
        &["sh", "-c", &format!("./app libcuda.so.1 {error} 1 job.py")],
        &["error ptx-too-new proven"],
        &["far/new.ptx"],
    );
    let named = ["./app", "libcuda.so.1", "say:    RawModule(path='new.ptx')", error, "1"];
    assert_finds(
        steps,
        &named,
        &["error ptx-too-new proven"],
        &["new.ptx has only PTX", "ISA 9.3"],
    );
    assert_finds(
        steps,
        &["./app", "libcuda.so.1", error, "1"],
        &["error ptx-too-new likely"],
        &["new.ptx has only PTX"],
    );
}

#[test]
fn an_nvrtc_that_is_newer_than_the_driver_is_named() {
    let steps = "put v.c const char *version = \"Cuda compilation tools, release 13.2, V13.2.51\";
cc rtc/libnvrtc.so.13 -DDEFINES=nvrtcCompileProgram v.c";
    let command = [
        "./app",
        "libcuda.so.1",
        "rtc/libnvrtc.so.13",
        "say:CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
        "1",
    ];
    assert_finds(
        steps,
        &command,
        &["error ptx-too-new likely"],
        &["libnvrtc.so.13 writes PTX", "from CUDA 13.2"],
    );
}

#[test]
fn a_stub_through_the_programs_rpath_is_named_even_in_silence() {
    let steps =
        "cc cuda/stubs/libcuda.so.1; app app -Wl,--disable-new-dtags,-rpath,$ORIGIN/cuda/stubs";
    let parts =
        ["cuda/stubs/libcuda.so.1, found through the RPATH of app", "patchelf", "\"program\""];
    let said = ["./app", "libcuda.so.1", "say:CUDA driver is a stub library", "1"];
    assert_finds(steps, &said, &["error driver-stub proven"], &parts);
    assert_finds(steps, &["./app", "libcuda.so.1", "1"], &["error driver-stub likely"], &parts);
    assert_finds(steps, &["./app", "libcuda.so.1", "0"], &["warning driver-stub proven"], &parts);
}

#[test]
fn a_libcuda_that_a_launcher_chose_is_named() {
    let script =
        "LD_LIBRARY_PATH=$PWD/old ./app libcuda.so.1 say:CUDA_ERROR_SYSTEM_DRIVER_MISMATCH 1";
    let steps = "cc old/libcuda.so.535.54.03; link old/libcuda.so.1 libcuda.so.535.54.03";
    assert_finds(
        steps,
        &["sh", "-c", script],
        &["error driver-mismatch proven"],
        &["libcuda 535.54.03 was loaded", "old off the"],
    );
}

#[test]
fn a_library_that_the_loader_misses_is_located() {
    let steps = "cc cuda/lib64/libcudart.so.12; cc tool cuda/lib64/libcudart.so.12; env CUDA_HOME=$ROOT/cuda";
    assert_finds(
        steps,
        &["./tool"],
        &["error library-missing proven"],
        &["tool needs libcudart.so.12", "export LD_LIBRARY_PATH="],
    );
}

#[test]
fn a_quiet_fall_back_to_the_cpu_gets_one_warning() {
    let command =
        ["./app", "libcuda.so.1", "log:Returning 100 (CUDA_ERROR_NO_DEVICE) from cuInit", "0"];
    assert_finds(
        "env CUDA_VISIBLE_DEVICES=-1",
        &command,
        &["warning device-hidden proven"],
        &["CUDA_VISIBLE_DEVICES is"],
    );
    assert_finds("no-module", &command, &["warning module-not-loaded proven"], &[]);
    assert_finds(
        "",
        &[&["env", "CUDA_VISIBLE_DEVICES=-1"], &command[..]].concat(),
        &["warning device-hidden likely"],
        &["the command, line 1"],
    );
}

#[test]
fn a_failure_that_may_be_from_elsewhere_is_not_judged_by_this_host() {
    for steps in ["", "no-card"] {
        let (labels, _) = findings(steps, &["./app", "say:cudaErrorNoDevice", "1"]);
        assert!(labels.len() > 3 && labels.iter().all(|it| it.ends_with("possible")), "{labels:?}");
    }
    let command = ["./app", "say:cudaErrorInsufficientDriver", "1"];
    assert_finds(
        "libcuda none",
        &command,
        &["error driver-missing likely"],
        &["could not be loaded"],
    );
}

#[test]
fn error_3_on_a_healthy_machine_is_a_fork() {
    let command = [
        "./app",
        "libcuda.so.1",
        "say:  File \"/srv/pool.py\", line 4, in work",
        "say:cudaErrorInitializationError",
        "1",
    ];
    assert_finds("", &command, &["error forked-context likely"], &["the program is /srv/pool.py"]);
}

#[test]
fn what_is_not_cudas_or_was_survived_gets_no_word() {
    let probe = "log:Returning 201 (CUDA_ERROR_INVALID_CONTEXT) from cuCtxGetDevice_v2";
    let retried = "log:Returning 2 (CUDA_ERROR_OUT_OF_MEMORY) from cuMemAlloc_v2";
    assert_finds(
        EXTENSIONS,
        &["./app", "libcuda.so.1", "a/libold.so", probe, "say:KeyError: 'x'", "1"],
        &[],
        &[],
    );
    assert_finds("", &["./app", "libcuda.so.1", probe, retried, "0"], &[], &[]);
    assert_finds(
        "",
        &["./app", "libcuda.so.1", retried, "1"],
        &["warning out-of-memory possible"],
        &[],
    );
    assert_finds("no-module", &["./app", "say:KeyError: 'x'", "1"], &[], &[]);
    assert_finds("", &["sh", "-c", "exit 1", "CUDA driver is a stub library"], &[], &[]);
}

#[test]
fn where_the_driver_keeps_no_log_a_silent_failure_gets_a_guess() {
    let steps = "fatbin 80.bin 80; cc tool -DFATBIN=\"80.bin\" -Llib -l:libcuda.so.1";
    let command = ["sh", "-c", "echo x | ./tool > /dev/null"];
    assert_finds(
        &format!("{steps}; env FAKE_CUDA=12040"),
        &command,
        &["error no-kernel-image possible"],
        &["without giving a CUDA error"],
    );
    assert_finds(steps, &command, &[], &[]);
}

#[test]
fn a_users_own_driver_log_is_kept_and_read_from_where_it_stood() {
    let host = FakeHost::after(
        "app app; put mine.log CUDA_ERROR_STUB_LIBRARY; env CUDA_LOG_FILE=mine.log",
    );
    let (_, report) =
        watch(&host, &["./app", "libcuda.so.1", "log:CUDA_ERROR_ILLEGAL_ADDRESS", "1"]);
    assert_eq!(
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| text(&it["cause"]))
            .collect::<Vec<_>>(),
        ["kernel-fault"]
    );
    assert_eq!(std::fs::read_to_string(host.path("mine.log")).unwrap().lines().count(), 2);
    assert!(text(&report["run"]["loaded"][0]).ends_with("/app"), "{report}");
}

const NCCL_PROBE: &str = "log:Returning 209 (CUDA_ERROR_NO_BINARY_FOR_GPU) from cuLibraryGetKernel";
const NO_DEVICE: &str = "log:Returning 100 (CUDA_ERROR_NO_DEVICE) from cuInit";

#[test]
fn a_library_that_probes_for_kernels_raises_no_alarm() {
    for library in ["a/libgood.so", "a/libold.so"] {
        let start = ["./app", "libcuda.so.1", library, NCCL_PROBE];
        for end in [&["0"][..], &["say:KeyError: 'learning_rate'", "1"], &["say:x.cuda()", "1"]] {
            assert_finds(EXTENSIONS, &[&start, end].concat(), &[], &[]);
        }
    }
    let silent = |library| ["./app", "libcuda.so.1", library, NCCL_PROBE, "1"];
    assert_finds(EXTENSIONS, &silent("a/libgood.so"), &[], &[]);
    assert_finds(
        EXTENSIONS,
        &silent("a/libold.so"),
        &["warning no-kernel-image possible"],
        &["libold.so has no code", "may not be why"],
    );
}

#[test]
fn a_probe_for_kernels_is_not_the_cause_of_another_cuda_failure() {
    let fault = "say:CUDA error: an illegal memory access was encountered";
    let command = ["./app", "libcuda.so.1", "a/libold.so", NCCL_PROBE, fault, "1"];
    assert_finds(EXTENSIONS, &command, &["error kernel-fault likely"], &[]);
}

#[test]
fn a_swallowed_failure_is_an_error_when_the_file_holds_the_kernel() {
    let kernel = "log:Kernel (_Z4blurPf) cannot be found in library due to compilation error";
    let start = ["./app", "libcuda.so.1", "a/libold.so", kernel, NCCL_PROBE];
    for (end, label) in
        [("1", "error no-kernel-image proven"), ("0", "warning no-kernel-image proven")]
    {
        let command = [&start[..], &["say:AssertionError", end]].concat();
        assert_finds(EXTENSIONS, &command, &[label], &["libold.so has no code"]);
    }
}

#[test]
fn the_drivers_log_alone_is_never_an_error() {
    for code in [1, 2, 3, 34, 46, 100, 101, 200, 209, 214, 218, 222, 500, 700, 701, 802, 803, 999] {
        for call in ["cuInit", "cuLaunchKernel"] {
            let entry = format!("log:Returning {code} (CUDA_ERROR) from {call}");
            for status in ["0", "1"] {
                let (labels, first) = findings("", &["./app", "libcuda.so.1", &entry, status]);
                let is_calm =
                    labels.len() <= 1 && labels.iter().all(|one| one.starts_with("warning"));
                assert!(is_calm, "{entry}, {status}: {labels:?} {first}");
            }
        }
    }
}

#[test]
fn a_host_fault_is_blamed_unless_the_program_gives_another_reason() {
    let ending =
        |words: &'static [&'static str]| [&["./app", "libcuda.so.1", NO_DEVICE], words].concat();
    for (words, label) in [
        (&["1"][..], "error module-not-loaded proven"),
        (
            &["say:assert torch.cuda.is_available()", "say:AssertionError", "1"],
            "error module-not-loaded proven",
        ),
        (&["say:KeyError: 'x'", "1"], "warning module-not-loaded proven"),
        (&["130"], "warning module-not-loaded proven"),
    ] {
        assert_finds("no-module", &ending(words), &[label], &[]);
    }
}

#[test]
fn a_program_that_ends_well_is_not_blamed_for_what_it_quotes() {
    for quote in [
        NO_IMAGE,
        "say:cudaErrorNoDevice",
        "say:CUDA error: an illegal memory access was encountered",
    ] {
        assert_finds("", &["./app", "libcuda.so.1", quote, "0"], &[], &[]);
        assert_finds("no-module", &["./app", quote, "0"], &[], &[]);
    }
    let fork = "say:RuntimeError: Cannot re-initialize CUDA in forked subprocess.";
    assert_finds(
        "",
        &["./app", "libcuda.so.1", fork, "0"],
        &["warning forked-context proven"],
        &[],
    );
}

#[test]
fn the_libcuda_that_the_program_loaded_is_tried() {
    let script = "LD_LIBRARY_PATH=$PWD/own ./app libcuda.so.1 \"$0\" 1";
    for (init, cause) in [
        ("return 34;", "driver-stub"),
        ("return 803;", "driver-mismatch"),
        ("return 804;", "compat-unsupported"),
        ("__builtin_trap();", "driver-crashed"),
    ] {
        let source = format!("int cuInit(unsigned flags) {{ {init}}}");
        let steps = format!("put own.c {source}\ncc own/libcuda.so.1 own.c");
        let parts = ["own/libcuda.so.1", "the host's own libcuda works", "own off the"];
        for (words, severity, confidence) in [
            ("say:no GPU, giving up", "error", "likely"),
            ("say:KeyError: 'x'", "warning", "proven"),
        ] {
            let label = format!("{severity} {cause} {confidence}");
            assert_finds(&steps, &["sh", "-c", script, words], &[&label], &parts);
        }
    }
}

#[test]
fn a_libcuda_that_is_opened_in_a_programs_last_moment_is_not_missed() {
    let stub = "cc cuda/stubs/libcuda.so.1; app app";
    let start = "LD_LIBRARY_PATH=$PWD/cuda/stubs";
    let in_script = format!("{stub}\nput job.py CDLL('libcuda.so.1')");
    let command = format!("{start} ./app say: 1 job.py");
    assert_finds(&in_script, &["sh", "-c", &command], &["error driver-stub likely"], &["stubs"]);
    let source = "const char *driver = \"libcuda.so.1\";";
    let in_program = format!("put name.c {source}\n{stub} name.c");
    let command = format!("{start} ./app 1");
    assert_finds(&in_program, &["sh", "-c", &command], &["error driver-stub likely"], &["stubs"]);
    assert_finds(stub, &["sh", "-c", &command], &[], &[]);
}

#[test]
fn an_error_that_the_program_got_over_is_not_blamed_for_a_later_failure() {
    let later = ["say:epoch 1", "say:epoch 2", "say:epoch 3", "say:KeyError: 'x'", "1"];
    for (first, label) in [
        ("say:smaller batch: CUDA out of memory.", "warning out-of-memory likely"),
        ("say:torch.OutOfMemoryError: CUDA out of memory.", "error out-of-memory likely"),
    ] {
        assert_finds("", &[&["./app", "libcuda.so.1", first], &later[..]].concat(), &[label], &[]);
    }
}
