"""Times `cuready find` beside an earlier release of cuready, and beside `uv pip compile`.

    python bench/find.py target/release/cuready [--earlier OLD_CUREADY]

It asks the real index, and needs uv on PATH. The earlier release downloads some 7 GB.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

TABLED = ["torch", "torchvision", "torchaudio", "bitsandbytes", "xgboost", "cupy-cuda12x"]
H100, T4 = ["--gpu", "H100"], ["--gpu", "T4", "--driver", "550"]
CASES = {
    "H100, where the newest set runs": (TABLED, H100),
    "T4 with driver 550, where it does not": (TABLED, T4),
    "H100 with xformers, which holds PyTorch back": ([*TABLED, "xformers"], H100),
}


def timed(command: list[str], caches: Path | None = None) -> tuple[float, str]:
    """The seconds that a command takes, and what it prints. Its caches are empty unless given."""
    with tempfile.TemporaryDirectory() as empty:
        root = caches or Path(empty)
        folders = {"CUREADY_CACHE_DIR": str(root / "cuready"), "UV_CACHE_DIR": str(root / "uv")}
        start = time.perf_counter()
        done = subprocess.run(
            command, env={**os.environ, **folders}, capture_output=True, text=True, check=True
        )
        return time.perf_counter() - start, done.stdout


def one_package(cuready: str, runs: int) -> float:
    samples = [timed([cuready, "find", "torch", "--gpu", "P100", "--json"]) for _ in range(runs)]
    seconds = statistics.median(seconds for seconds, _ in samples)
    report = json.loads(samples[0][1])
    megabytes = report["search"]["downloaded"] / 1e6
    print(f"{cuready}: torch {report['release']['version']} in {seconds:.2f} s, {megabytes:.0f} MB")
    return seconds


def whole_file(cuready: str, runs: int, folder: Path) -> None:
    file = folder / "requirements.txt"
    peer = ["uv", "pip", "compile", "--no-build", "--no-python-downloads", str(file)]
    for machine, (packages, options) in CASES.items():
        file.write_text("\n".join(packages))
        ours = [cuready, "find", "-r", str(file), *options]
        for state in ("cold", "warm"):
            caches = folder if state == "warm" else None
            if caches:
                timed(ours, caches)
            # In turns, so that both meet the same network.
            pairs = [(timed(ours, caches)[0], timed(peer, caches)[0]) for _ in range(runs)]
            own, theirs = (statistics.median(column) for column in zip(*pairs, strict=True))
            print(f"{machine}, {state}: {own:.2f} s, uv {theirs:.2f} s, {own / theirs:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cuready")
    parser.add_argument("--earlier", help="a release of cuready that has no table")
    parser.add_argument("--runs", type=int, default=7)
    args = parser.parse_args()
    seconds = one_package(args.cuready, args.runs)
    if args.earlier:
        print(f"{one_package(args.earlier, 1) / seconds:.0f} times as fast")
    with tempfile.TemporaryDirectory() as folder:
        whole_file(args.cuready, args.runs, Path(folder))


if __name__ == "__main__":
    main()
