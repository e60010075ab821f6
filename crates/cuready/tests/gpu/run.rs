//! `cuready run` on real programs that fail, and on some that do not.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::common::{cuready, run, text};
use crate::{has_frameworks, nvidia_smi, require, share_gpu, works};

const TORCH: &str = "import torch\nprint(torch.ones(3, device='cuda').sum())\n";
const CUPY: &str = "import cupy\nprint(cupy.ones(3).sum())\n";
const JAX: &str = "import jax\nprint(jax.numpy.ones(3).sum())\n";

/// Builds with a shell script, in which `$OWN` and `$OTHER` are nvcc's flags for this GPU and for
/// another, and then runs the command. `job.py` holds `python`.
fn watch(build: &str, python: &str, command: &str) -> Option<(i32, Value)> {
    let _gpu = share_gpu()?;
    if !has_frameworks() || !require(works("nvcc", &["--version"]), "nvcc") {
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("kernel.cu", include_str!("kernel.cu")),
        ("job.py", python),
        ("main.c", "int try_fill(void);\nint main(void) { return !try_fill(); }\n"),
    ];
    cuready_fixtures::write_tree(folder.path(), files);
    let own = nvidia_smi("compute_cap")[0].replace('.', "");
    let other = if own.starts_with('8') { "90" } else { "80" };
    let flags = |target: &str| format!("-gencode arch=compute_{target},code=sm_{target}");
    let mut shell = Command::new("sh");
    let built = run(shell
        .args(["-ec", build])
        .env("OWN", flags(&own))
        .env("OTHER", flags(other))
        .current_dir(&folder));
    assert_eq!(built.status, 0, "{}", built.stderr);
    let mut watcher = cuready(["run", "--report", "why.json", "--", "sh", "-c", command]);
    let done = run(watcher.env("XLA_PYTHON_CLIENT_PREALLOCATE", "false").current_dir(&folder));
    println!("{}", done.stderr);
    let report: Value =
        serde_json::from_slice(&fs::read(folder.path().join("why.json")).unwrap()).unwrap();
    Some((done.status, report["findings"].clone()))
}

#[track_caller]
fn assert_names(outcome: Option<(i32, Value)>, status: i32, cause: &str, parts: &[&str]) {
    let Some((ended, findings)) = outcome else { return };
    let causes: Vec<_> =
        findings.as_array().unwrap().iter().map(|found| text(&found["cause"])).collect();
    assert_eq!((ended, causes), (status, vec![cause]), "{findings:#}");
    let severity = if status == 0 { "warning" } else { "error" };
    assert!(
        findings[0]["severity"] == severity && findings[0]["confidence"] != "possible",
        "{findings:#}"
    );
    assert!(parts.iter().all(|part| findings[0].to_string().contains(part)), "{findings:#}");
}

#[test]
fn a_silent_program_built_for_another_architecture() {
    let outcome =
        watch("mkdir build; nvcc $OTHER kernel.cu main.c -o build/app", "", "cd build && ./app");
    assert_names(outcome, 1, "no-kernel-image", &["app has no code for", "build/app"]);
}

#[test]
fn one_such_library_among_pytorchs_own() {
    let build = "nvcc -shared -Xcompiler -fPIC $OTHER kernel.cu -DNAME=stale_blur -o libblur.so
        nvcc -shared -Xcompiler -fPIC $OTHER kernel.cu -DNAME=never_called -o libidle.so";
    let python = format!(
        "{TORCH}import ctypes\nblur, idle = map(ctypes.CDLL, ['./libblur.so', './libidle.so'])\nassert blur.try_stale_blur()\n"
    );
    assert_names(
        watch(build, &python, "python3 job.py"),
        1,
        "no-kernel-image",
        &["libblur.so has no code for"],
    );
}

#[test]
fn too_new_ptx_under_cupy() {
    let build = r"nvcc -ptx kernel.cu -o new.ptx; sed -Ei 's/^\.version ([0-9]+)\..*/.version \1.9/' new.ptx";
    let python =
        "import cupy\nmodule = cupy.RawModule(path='new.ptx')\nmodule.get_function('fill')\n";
    assert_names(
        watch(build, python, "python3 job.py"),
        1,
        "ptx-too-new",
        &["new.ptx has only PTX"],
    );
}

#[test]
fn ptx_for_a_newer_gpu_is_told_from_bad_ptx() {
    let python = "import cupy\ncupy.RawModule(path='high.ptx').get_function('fill')\n";
    let outcome =
        watch("nvcc -ptx -arch=compute_121 kernel.cu -o high.ptx", python, "python3 job.py");
    assert_names(outcome, 1, "no-kernel-image", &["high.ptx has no code for"]);
}

#[test]
fn a_stub_by_rpath() {
    let build = "mkdir lib; ln -s /usr/local/cuda/lib64/stubs/libcuda.so lib/libcuda.so.1
        nvcc $OWN kernel.cu main.c -o app -Xlinker --disable-new-dtags,-rpath,$PWD/lib";
    assert_names(
        watch(build, "", "./app"),
        1,
        "driver-stub",
        &["lib/libcuda.so.1, found through the RPATH of app"],
    );
}

#[test]
fn hidden_devices_with_jax_falling_back_to_the_cpu() {
    assert_names(
        watch("", JAX, "CUDA_VISIBLE_DEVICES= python3 job.py"),
        0,
        "device-hidden",
        &["CUDA_VISIBLE_DEVICES", "job.py"],
    );
    let within = format!("import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '7'\n{JAX}");
    assert_names(watch("", &within, "python3 job.py"), 0, "device-hidden", &["job.py"]);
}

#[test]
fn cuda_after_fork() {
    for start in [TORCH, CUPY] {
        let python = format!(
            "{start}import os\nif os.fork():\n    os.wait()\n    raise SystemExit\n{start}"
        );
        assert_names(watch("", &python, "python3 job.py"), 0, "forked-context", &["job.py"]);
    }
}

#[test]
fn a_device_that_is_not_there_and_a_kernel_that_faults() {
    let ordinal = "import torch\ntorch.ones(3, device='cuda:63')\n";
    assert_names(watch("", ordinal, "python3 job.py"), 1, "device-ordinal", &["job.py"]);
    let fault = "import torch\nprint(torch.ones(3).cuda()[torch.tensor([9]).cuda()])\n";
    assert_names(watch("", fault, "python3 job.py"), 1, "kernel-fault", &["job.py"]);
}

#[test]
fn programs_that_work_or_fail_for_their_own_reasons_get_no_word() {
    let retries = format!(
        "{TORCH}try:\n    torch.empty(1 << 40, device='cuda')\nexcept RuntimeError:\n    pass\n"
    );
    let layers = format!(
        "{TORCH}torch.nn.Conv2d(3, 8, 3).cuda()(torch.ones(4, 3, 9, 9).cuda()).sum().backward()\n"
    );
    for (python, status) in
        [(CUPY, 0), (JAX, 0), (&retries, 0), (&layers, 0), (&format!("{TORCH}{{}}['key']\n"), 1)]
    {
        let Some(outcome) = watch("", python, "python3 job.py") else { return };
        assert_eq!(outcome, (status, Value::Array(Vec::new())), "{python}");
    }
}

#[test]
fn nccl_probing_for_kernels_is_no_failure() {
    let start = "import tempfile, torch, torch.distributed as dist
dist.init_process_group('nccl', init_method='file://' + tempfile.mktemp(), rank=0, world_size=1)
dist.all_reduce(torch.ones(4).cuda())\n";
    for (end, status) in [("dist.destroy_process_group()\n", 0), ("{}['key']\n", 1)] {
        let python = format!("{start}{end}");
        let Some(outcome) = watch("", &python, "NCCL_SOCKET_IFNAME=lo python3 job.py") else {
            return;
        };
        assert_eq!(outcome, (status, Value::Array(Vec::new())), "{python}");
    }
}

#[test]
fn a_message_from_a_program_that_keeps_its_gpu_gets_no_word() {
    let python = format!("{TORCH}print('CUDA error: no CUDA-capable device is detected')\n");
    let Some(outcome) = watch("", &python, "python3 job.py") else { return };
    assert_eq!(outcome, (0, Value::Array(Vec::new())));
}
