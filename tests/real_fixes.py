"""Breaks environments of real wheels, and has `cuready fix --apply` mend each.

An environment counts as mended if `cuready check --env` then passes and its packages can be
imported. The GPU is the tests' fake driver, so no kernel is run. All cases together download 30 GB,
so this is not a step of `.ci/run`. It needs uv, a C compiler and Python 3.11.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

FAKE_DRIVER = Path(__file__).parent / "../crates/cuready/tests/cli/doubles/libcuda.c"
T4, T4_550, V100, PASCAL, K80, BLACKWELL = (
    ("75", "13000"),
    ("75", "12040"),
    ("70", "13000"),
    ("61", "13000"),
    ("37", "11040"),
    ("120", "13000"),
)
# xformers catches the loader's error, and goes on without its kernels.
XFORMERS = (
    "import xformers.ops; from xformers._cpp_lib import _cpp_library_load_exception as error\n"
    "assert not error, error.exception; xformers.ops.memory_efficient_attention"
)
ORT = "import onnxruntime as o; assert 'CUDAExecutionProvider' in o.get_available_providers()"
VISION = "import torchvision; torchvision.extension._assert_has_ops()"
BITS = "import bitsandbytes as b, os; os.stat(b.__path__[0] + '/libbitsandbytes_cuda128.so')"
TORCH = "torch==2.10.0 numpy pillow"


class Case(NamedTuple):
    machine: tuple[str, str]
    # Each is the arguments of one `pip install`, or of a `pip uninstall` if it starts with `!`.
    steps: list[str]
    program: str


CASES = {
    "old-torchvision": Case(T4, [TORCH, "--no-deps torchvision==0.24.1"], VISION),
    "new-torchvision": Case(T4, [TORCH, "--no-deps torchvision==0.29.2"], VISION),
    "old-torchaudio": Case(T4, [TORCH, "--no-deps torchaudio==2.8.0"], "import torchaudio"),
    "undeclared-torchaudio": Case(T4, [TORCH, "torchaudio==2.11.0"], "import torchaudio"),
    "overstated-torchaudio": Case(T4, ["torch==2.11.0 torchaudio==2.11.1"], "import torchaudio"),
    "old-xformers": Case(T4, [TORCH, "--no-deps xformers==0.0.32.post2"], XFORMERS),
    "cudnn-removed": Case(T4, [TORCH, "!nvidia-cudnn-cu12"], "import torch"),
    "old-nccl": Case(T4, [TORCH, "--no-deps nvidia-nccl-cu12==2.19.3"], "import torch"),
    "old-bitsandbytes": Case(BLACKWELL, [f"{TORCH} bitsandbytes==0.43.3"], BITS),
    "torch-on-pascal": Case(
        PASCAL, [f"{TORCH} torchvision torchaudio==2.10.0"], f"{VISION}; import torchaudio"
    ),
    "torch-on-driver-550": Case(T4_550, ["torch==2.11.0 torchvision"], VISION),
    "onnxruntime-overwritten": Case(
        T4, ["onnxruntime-gpu[cuda,cudnn]==1.23.2", "onnxruntime==1.23.2"], ORT
    ),
    "onnxruntime-for-cpu": Case(T4_550, ["onnxruntime==1.23.2"], ORT),
    "two-cupys": Case(T4, ["cupy-cuda12x[ctk]", "cupy-cuda11x"], "import cupy"),
    "cupy-on-volta": Case(V100, ["cupy-cuda13x[ctk]"], "import cupy"),
    "jax-for-cpu": Case(T4_550, ["jax==0.6.2"], "import jax, jax_plugins.xla_cuda12"),
    "jax-on-pascal": Case(PASCAL, ["jax[cuda12]==0.6.2"], "import jax, jax_plugins.xla_cuda12"),
    "xgboost-on-kepler": Case(K80, ["xgboost==3.2.0"], "import xgboost"),
    "tensorflow-without-cuda": Case(T4, ["tensorflow==2.19.1"], "import tensorflow"),
}


def build(prefix, steps, with_pip):
    """Makes the environment with uv, which links its files from one cache."""
    subprocess.run(["uv", "-q", "venv", "--clear", "-p", sys.executable, prefix], check=True)
    for step in ["pip"] * with_pip + steps:
        verb = "uninstall" if step.startswith("!") else "install"
        words = step.lstrip("!").split()
        subprocess.run(["uv", "-q", "pip", verb, "-p", prefix, *words], check=True)
    if with_pip:
        for record in prefix.glob("lib/*/site-packages/*.dist-info/INSTALLER"):
            record.unlink()
            record.write_text("pip\n")


def mend(cuready, prefix, case, fake):
    """What goes wrong, or None."""
    gpus, cuda = case.machine
    machine = {"LD_LIBRARY_PATH": str(fake), "FAKE_GPUS": gpus, "FAKE_CUDA": cuda}
    variables = {**os.environ, **machine, "FAKE_NAME": "GPU"}

    def run(*words):
        command = [cuready, *words, "--env", prefix, "--json"]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        return done.returncode, json.loads(done.stdout or "{}"), done.stderr

    if run("fix")[0] != 1:
        return "it was not taken to be broken"
    _, report, log = run("fix", "--apply", "--yes")
    print(f"  {report.get('install')}")
    if report.get("applied") != "kept":
        return f"{[finding['summary'] for finding in report.get('findings', [])]}\n{log[-2000:]}"
    status, report, _ = run("check")
    for finding in report["findings"]:
        if finding["severity"] != "note":
            print(f"  left: {finding['severity']}: {finding['summary']}")
    if status:
        return "check fails"
    done = subprocess.run([prefix / "bin/python", "-c", case.program], capture_output=True)
    return done.stderr.decode()[-500:] if done.returncode else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the environments are made")
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--cuready", default="target/release/cuready")
    parser.add_argument("--pip", action="store_true", help="have pip make the changes, and not uv")
    args = parser.parse_args()
    folder = args.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    library = folder / "libcuda.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", FAKE_DRIVER, "-o", library], check=True)
    failed = []
    for name in args.cases:
        print(name, flush=True)
        build(folder / name, CASES[name].steps, args.pip)
        if fault := mend(args.cuready, folder / name, CASES[name], folder):
            print(f"  FAILED: {fault}")
            failed.append(name)
        shutil.rmtree(folder / name)
    print(f"{len(args.cases) - len(failed)} of {len(args.cases)} mended")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
