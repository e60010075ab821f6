"""Checks cuready against real wheels from PyPI: every count, and the verdicts of an expert.

Usage: real_wheels.py TRUTH_FOLDER [--only-download]

The folder holds one JSON file a wheel: its name (`wheel`), `sha256`, the `pip_args` that fetch it,
and `files`, the counts from an independent reader. Wheels are kept in $CUREADY_WHEELS, by default
~/.cache/cuready-wheels. $CUREADY_BIN names the command, if it is not the release build.
"""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

RELEASE_BUILD = Path(__file__).resolve().parent.parent / "target/release/cuready"
CUREADY = os.environ.get("CUREADY_BIN", RELEASE_BUILD)
CACHE = Path(os.environ.get("CUREADY_WHEELS", Path.home() / ".cache/cuready-wheels"))
FIELDS = ["containers", "sass", "ptx", "ptx_isa", "lto"]

# By the start of the wheel's name: the driver, and each GPU's overall verdict under it.
VERDICTS = [
    ("bitsandbytes-0.48.2", None, {"p100": "native", "rtx5090": "native", "k80": "fails"}),
    ("ctranslate2-4.6.0", "525", {"8.6": "native", "9.0": "fails"}),
    ("ctranslate2-4.6.0", "535", {"9.0": "jit"}),
    ("cupy_cuda90-4.5.0", None, {"2.0": "fails", "7.0": "unknown"}),
    ("jax_cuda13_plugin-0.8.0", "575", {"8.0": "fails"}),
    ("mxnet_cu101-1.5.1", None, {"GT 750M": "native", "t4": "native", "a100": "jit"}),
    ("numpy-2.3.4", None, {"9.0": "no-gpu-code"}),
    ("nvidia_cublas-13.1", None, {"a100": "native", "t4": "native", "b200": "native"}),
    ("nvidia_cublas-13.1", None, {"v100": "fails", "11.0": "fails"}),
    ("nvidia_cufft-12.0", None, {"h100": "native", "v100": "fails"}),
    ("onnxruntime_gpu-1.23.2", None, {"9.0": "native", "10.0": "jit"}),
    ("torch-2.9.1", None, {"p100": "fails", "v100": "native", "l4": "native"}),
    ("xgboost-0.81", None, {"3.0": "fails", "3.5": "native", "9.0": "jit"}),
    ("xgboost-3.1.1", None, {"GTX 680": "fails", "11.0": "fails", "8.6": "native"}),
]
# Code outside the fatbin sections, in one library: how many cubins and how much PTX.
LOOSE = {"libcufft.so.12": (3124, 8131), "libonnxruntime_providers_cuda.so": (184, 0)}


def fetch(truth):
    wheel = CACHE / truth["wheel"]
    if not wheel.exists():
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
        subprocess.run([*pip, "-d", CACHE, *truth["pip_args"]], check=True)
    with wheel.open("rb") as file:
        assert hashlib.file_digest(file, "sha256").hexdigest() == truth["sha256"], wheel
    return wheel


def scan(wheel, *options):
    run = subprocess.run([CUREADY, "scan", "--json", wheel, *options], capture_output=True)
    assert run.returncode in (0, 1), run.stderr
    return json.loads(run.stdout)


def comparisons(truth):
    wheel = fetch(truth)
    files = {file["path"].split("!", 1)[1]: file for file in scan(wheel)["files"]}
    found = {path: [file[f] for f in FIELDS] for path, file in files.items() if file["containers"]}
    yield "counts", found, {file["path"]: [file[f] for f in FIELDS] for file in truth["files"]}
    for path, file in files.items():
        if expected := LOOSE.get(path.rsplit("/", 1)[-1]):
            loose = tuple(sum(file["loose"][kind].values()) for kind in ("sass", "ptx"))
            yield f"loose code in {path}", loose, expected
    for prefix, driver, verdicts in VERDICTS:
        for gpu, expected in verdicts.items() if wheel.name.startswith(prefix) else ():
            options = ["--gpu", gpu, *(["--driver", driver] if driver else [])]
            yield " ".join(options), list(scan(wheel, *options)["verdicts"].values()), [expected]


def main():
    passed = failed = 0
    paths = sorted(Path(sys.argv[1]).glob("*.json"))
    if "--only-download" in sys.argv:
        for path in paths:
            fetch(json.loads(path.read_text()))
        return
    for path in paths:
        for what, found, expected in comparisons(json.loads(path.read_text())):
            if found == expected:
                passed += 1
            else:
                failed += 1
                print(f"{path.stem}, {what}: found {found}, expected {expected}")
    print(f"{passed} passed, {failed} failed")
    sys.exit(failed > 0 or passed == 0)


if __name__ == "__main__":
    main()
