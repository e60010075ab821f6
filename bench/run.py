"""Times cuready beside its peers, with a warm cache, and prints Markdown tables.

Each option adds one piece of work. The peers must be installed: cuobjdump, curl, unzip and rg on
PATH, and elfgpu, numba and torch in this Python.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import logs

HERE = Path(__file__).resolve().parent
JOBS = HERE.parent / "crates/cuready-catalogue/src/stack/jobs"
COMPILE_JOB = ["runner.py", "torch_compile.py"]
CORES = len(os.sched_getaffinity(0))
# Peers that take this long are steady enough to be timed only a few times.
SLOW_SECONDS = 1.0
SLOW_RUNS = 3
# cuobjdump exits with 255 on a file without GPU code, at which xargs would stop.
CUOBJDUMP_EACH = f"xargs -0 -n 1 -P {CORES} sh -c 'cuobjdump -lelf -lptx \"$0\"; test $? != 127'"


@dataclass
class Work:
    """One job, as cuready does it and as each peer does."""

    name: str
    arguments: list[str]
    peers: dict[str, list[str]]


@dataclass
class Sample:
    """One run of one command."""

    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(command: list[str]) -> Sample:
    """Runs a command, which must do its job, with its output discarded."""
    start = time.perf_counter()
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    pid = os.posix_spawnp(command[0], command, os.environ, file_actions=quiet)
    _, status, usage = os.wait4(pid, 0)
    seconds = time.perf_counter() - start
    # A real environment can have a broken package, and finding it is part of the job.
    expected = {0, 1} if "--env" in command else {1} if command[1:2] == ["explain"] else {0}
    if os.waitstatus_to_exitcode(status) not in expected:
        sys.exit(f"failed with {os.waitstatus_to_exitcode(status)}: {shlex.join(command)}")
    return Sample(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def race(commands: dict[str, list[str]], runs: int) -> dict[str, list[Sample]]:
    """Runs the commands in turns, so that a drift in the machine's speed reaches them all."""
    warm_up = {name: measure(command) for name, command in commands.items()}
    samples: dict[str, list[Sample]] = {name: [] for name in commands}
    for turn in range(runs):
        for name, command in commands.items():
            if (
                turn < SLOW_RUNS
                or warm_up[name].seconds < SLOW_SECONDS
                or name in ("cuready", "floor", "rg", "curl", "by itself")
            ):
                samples[name].append(measure(command))
    return samples


def libraries(folder: str) -> str:
    """A shell command that lists a folder's shared libraries."""
    return f"find {shlex.quote(folder)} -type f \\( -name '*.so' -o -name '*.so.*' \\) -print0"


def works(options: argparse.Namespace, scratch: Path) -> Iterator[Work]:
    """The jobs that the options ask for."""
    if options.check:
        floor = str(scratch / "floor")
        subprocess.run(["cc", "-O2", str(HERE / "floor.c"), "-ldl", "-o", floor], check=True)
        numba = [sys.executable, "-c", "from numba import cuda; assert cuda.detect()"]
        peers = {"floor": [floor], "numba.cuda.detect()": numba}
        yield Work("check", ["check"], peers)
        if options.env:
            yield Work("check --env", ["check", "--env", options.env], {"floor": [floor]})
    if options.prove:
        yield proof(options.cuready, options.env)
    if options.diff:
        yield fleet(options.cuready, scratch)
    if options.explain:
        log = scratch / "log"
        for kind in logs.KINDS:
            logs.write(kind, log)
            peers = {"rg": ["rg", "(?i)cuda.*error", str(log)]}
            yield Work(f"explain, {kind}", ["explain", str(log)], peers)
    if options.run:
        start = [sys.executable, "-c", "import torch; print(torch.ones(3, device='cuda').sum())"]
        yield Work("run", ["run", "--", *start], {"by itself": start})
    if options.library:
        peers = {
            "cuobjdump": ["cuobjdump", "-lelf", "-lptx", options.library],
            "elfgpu": [sys.executable, "-m", "elfgpu", options.library],
        }
        yield Work("library", ["scan", options.library], peers)
    if options.folder:
        script = f"{libraries(options.folder)} | {CUOBJDUMP_EACH}"
        yield Work("folder", ["scan", options.folder], {"cuobjdump": ["sh", "-c", script]})
    if options.wheel:
        unpacked = str(scratch / "wheel")
        unzip = shlex.join(["unzip", "-qo", options.wheel, "-d", unpacked])
        script = f"{unzip} && {libraries(unpacked)} | {CUOBJDUMP_EACH}"
        yield Work("wheel", ["scan", options.wheel], {"unzip + cuobjdump": ["sh", "-c", script]})
    for requirement in options.package:
        yield package(requirement, scratch)


def proof(cuready: str, environment: str) -> Work:
    """All of an environment's jobs, beside the slowest of them alone and with empty caches too."""
    arguments = ["check", "--env", environment, "--prove"]
    report = subprocess.run([cuready, *arguments, "--json"], capture_output=True, check=False)
    stack = json.loads(report.stdout)["stack"]
    slowest = max(stack["jobs"], key=lambda job: job["seconds"])["name"]
    if slowest != "torch.compile":
        sys.exit(f"the slowest job is {slowest}, which this benchmark cannot run alone")
    caches = "TRITON_CACHE_DIR=$d TORCHINDUCTOR_CACHE_DIR=$d TORCHINDUCTOR_COMPILE_THREADS=1"
    job = shlex.join([stack["python"], "-B", *(str(JOBS / name) for name in COMPILE_JOB)])
    # The runner ends when its input does, so it gets a pipe that stays open.
    script = f"d=$(mktemp -d); mkfifo $d/input; {caches} {job} <>$d/input; s=$?; rm -r $d; exit $s"
    return Work("check --prove", arguments, {"by itself": ["sh", "-c", script]})


def package(requirement: str, scratch: Path) -> Work:
    """A scan by name with nothing cached, beside two ways to download the same wheel."""
    os.environ["CUREADY_CACHE_DIR"] = os.devnull
    pip = [sys.executable, "-m", "pip", "--quiet", "--no-cache-dir"]
    dry_run = ["install", "--dry-run", "--no-deps", "--ignore-installed", "--report", "-"]
    plan = subprocess.run([*pip, *dry_run, requirement], check=True, capture_output=True)
    url = json.loads(plan.stdout)["install"][0]["download_info"]["url"]
    folder = str(scratch / "download")
    download = shlex.join([*pip, "download", "--no-deps", "--dest", folder, requirement])
    peers = {
        "curl": ["curl", "--fail", "--location", url, "--output", str(scratch / "wheel.whl")],
        "pip download": ["sh", "-c", f"{download} && rm -r {shlex.quote(folder)}"],
    }
    return Work(requirement, ["scan", f"pypi:{requirement}"], peers)


def fleet(cuready: str, scratch: Path) -> Work:
    """`diff` of 100 and of 1,000 snapshots of this machine. Every tenth is unlike any other."""
    saved = subprocess.run([cuready, "snapshot", "-o", "-"], check=True, capture_output=True)
    snapshot = json.loads(saved.stdout)
    for count in (100, 1000):
        (scratch / str(count)).mkdir()
        for node in range(count):
            snapshot["host"]["passive"]["place"]["kernel"] = f"6.8.0-{0 if node % 10 else node}"
            (scratch / f"{count}/{node}.json").write_text(json.dumps(snapshot, indent=2))
    peers = {"cuready, 1,000 snapshots": [cuready, "diff", str(scratch / "1000")]}
    return Work("diff of 100", ["diff", str(scratch / "100")], peers)


def report(work: Work, cuready: str, runs: int) -> None:
    """Prints the table's rows for one job."""
    samples = race({"cuready": [cuready, *work.arguments], **work.peers}, runs)
    command, *targets = work.arguments
    if command == "scan" and not targets[0].startswith("pypi:"):
        samples["cuready, ten times the input"] = [measure([cuready, command, *targets * 10])]
    ours = statistics.median(sample.seconds for sample in samples["cuready"])
    for name, taken in samples.items():
        times = [sample.seconds * 1000 for sample in taken]
        median = statistics.median(times)
        peak = max(sample.megabytes for sample in taken)
        spread = f"{min(times):.0f} to {max(times):.0f}"
        row = [
            work.name,
            name,
            f"{median:.1f}",
            spread,
            f"{median / 1000 / ours:.2f}",
            f"{peak:.0f}",
        ]
        print("|", " | ".join(row), "|", flush=True)


def main() -> None:
    """Runs the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuready", default=str(HERE.parent / "target/release/cuready"))
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--check", action="store_true", help="time `cuready check`; needs a GPU")
    parser.add_argument("--env", help="an environment, to time `check --env` too")
    parser.add_argument("--prove", action="store_true", help="time `check --prove` on --env")
    parser.add_argument("--diff", action="store_true", help="time `cuready diff`")
    parser.add_argument("--explain", action="store_true", help="time `cuready explain` on 1 GB")
    parser.add_argument("--run", action="store_true", help="time PyTorch's start; needs a GPU")
    parser.add_argument("--library", help="a library, such as libtorch_cuda.so")
    parser.add_argument("--folder", help="a folder, such as site-packages")
    parser.add_argument("--wheel", help="a wheel")
    parser.add_argument("--package", action="append", default=[], help="such as torch==2.9.1")
    options = parser.parse_args()
    chosen = ("check", "prove", "diff", "explain", "run", "library", "folder", "wheel", "package")
    if not any(getattr(options, name) for name in chosen):
        parser.error("nothing to measure")
    print(f"{CORES} cores\n")
    print("| work | program | median ms | range | times cuready's | peak MB |")
    print("|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for work in works(options, Path(scratch)):
            report(work, options.cuready, options.runs)


if __name__ == "__main__":
    main()
