"""Times a scan of an image on a registry, beside two ways to only download it.

    eval "$(.ci/outside-tools target/outside-tools)"
    python bench/registry.py target/release/cuready WHEEL...

Each wheel is unpacked into a layer. The registry is Debian's, on loopback, behind a relay that
limits the rate. The temporary folder needs room for three times the wheels' size.
"""

import argparse
import contextlib
import json
import os
import shlex
import socket
import statistics
import subprocess
import tarfile
import tempfile
import threading
import time
import urllib.request
import zipfile
from collections.abc import Iterator
from pathlib import Path

from run import Sample, measure

NAME = "wheels"
CHUNK = 256 << 10
# A link that was idle has saved up no more than this, as a router's queue would.
BURST_SECONDS = 0.02


class Link:
    """Relays connections to a port, and shares one download rate among them."""

    def __init__(self, port: int, megabits: float) -> None:
        self._port = port
        self._seconds_per_byte = 8e-6 / megabits
        self._busy_until = 0.0
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            client, _ = self._listener.accept()
            server = socket.create_connection(("127.0.0.1", self._port))
            for ends in ((client, server, 0.0), (server, client, self._seconds_per_byte)):
                threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source: socket.socket, sink: socket.socket, seconds_per_byte: float) -> None:
        with contextlib.suppress(OSError):
            while chunk := source.recv(CHUNK):
                with self._lock:
                    start = max(self._busy_until, time.monotonic() - BURST_SECONDS)
                    due = self._busy_until = start + len(chunk) * seconds_per_byte
                time.sleep(max(0.0, due - time.monotonic()))
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)


def use_tools(folder: Path) -> None:
    """Finds docker-registry, skopeo and umoci in a folder of unpacked Debian packages."""
    libraries = [*folder.glob("usr/lib/*-linux-gnu"), *folder.glob("lib/*-linux-gnu")]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, libraries))
    os.environ["PATH"] = f"{folder / 'usr/bin'}{os.pathsep}{os.environ['PATH']}"


@contextlib.contextmanager
def registry(scratch: Path) -> Iterator[int]:
    """Runs a registry, and gives its port."""
    storage = {"filesystem": {"rootdirectory": str(scratch / "store")}}
    config = {"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}}
    (scratch / "registry.yml").write_text(json.dumps(config))
    command = ["docker-registry", "serve", str(scratch / "registry.yml")]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    try:
        assert server.stderr
        line = next(line for line in server.stderr if "listening on " in line)
        threading.Thread(target=server.stderr.read, daemon=True).start()
        yield int(line.split("listening on 127.0.0.1:")[1].split('"')[0])
    finally:
        server.kill()
        server.wait()


def write_layer(wheel: Path, layer: Path) -> None:
    """Writes a tar of the wheel's files, where pip would put them."""
    with zipfile.ZipFile(wheel) as source, tarfile.open(layer, "w") as archive:
        for member in source.infolist():
            if not member.is_dir():
                entry = tarfile.TarInfo(f"usr/lib/python3/site-packages/{member.filename}")
                entry.size = member.file_size
                archive.addfile(entry, source.open(member))


def push(wheels: list[Path], compression: str, port: int, scratch: Path) -> None:
    """Builds the image with umoci and pushes it with skopeo."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        image, layer = f"{folder}/layout:latest", Path(folder, "layer.tar")
        subprocess.run(["umoci", "init", "--layout", f"{folder}/layout"], check=True)
        subprocess.run(["umoci", "new", "--image", image], check=True)
        for wheel in wheels:
            write_layer(wheel, layer)
            subprocess.run(["umoci", "raw", "add-layer", "--image", image, layer], check=True)
        layer.unlink()
        options = ["--quiet", "--dest-tls-verify=false", f"--dest-compress-format={compression}"]
        ends = [f"oci:{image}", f"docker://127.0.0.1:{port}/{NAME}"]
        subprocess.run(["skopeo", "--insecure-policy", "copy", *options, *ends], check=True)


def layers(port: int) -> list[str]:
    """The digests of the image's layers. It prints what they are."""
    accept = {"Accept": "application/vnd.oci.image.manifest.v1+json"}
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/v2/{NAME}/manifests/latest", headers=accept
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        listed = json.load(response)["layers"]
    for layer in listed:
        print(f"{layer['size'] / 1e6:.0f} MB of {layer['mediaType']}")
    return [layer["digest"] for layer in listed]


def commands(cuready: str, port: int, digests: list[str], scratch: Path) -> dict[str, list[str]]:
    """The scan, a download that keeps and checks nothing, and one that checks and stores."""
    image, copy = f"docker://127.0.0.1:{port}/{NAME}", shlex.quote(str(scratch / "copy"))
    curl = ["curl", "--fail", "--noproxy", "*", "--parallel", "--parallel-immediate"]
    for digest in digests:
        curl += ["--output", os.devnull, f"http://127.0.0.1:{port}/v2/{NAME}/blobs/{digest}"]
    skopeo = f"skopeo --insecure-policy copy --src-tls-verify=false {image} dir:{copy}"
    return {
        "cuready": [cuready, "scan", image],
        "curl": curl,
        "skopeo copy": ["sh", "-c", f"{skopeo} && rm -r {copy}"],
    }


def race(contenders: dict[str, list[str]], runs: int) -> None:
    """Runs the commands in turns, so that a drift in the machine's speed reaches them all."""
    samples: dict[str, list[Sample]] = {name: [] for name in contenders}
    for _ in range(runs):
        for name, command in contenders.items():
            samples[name].append(measure(command))
    scan = statistics.median(sample.seconds for sample in samples["cuready"])
    for name, taken in samples.items():
        times = [sample.seconds for sample in taken]
        median = statistics.median(times)
        print(
            f"  {name:12} {median:6.2f} s ({min(times):.2f} to {max(times):.2f}),"
            f" CPU {statistics.median(sample.cpu_seconds for sample in taken):.1f} s,"
            f" {max(sample.megabytes for sample in taken):.0f} MB;"
            f" the scan takes {scan / median:.2f} times as long"
        )
    print(f"  load average {os.getloadavg()[0]:.1f}", flush=True)


def main() -> None:
    """Builds the image, and races at each rate."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cuready", help="a release build")
    parser.add_argument("wheels", nargs="+", type=Path)
    parser.add_argument("--compression", choices=["gzip", "zstd"], default="gzip")
    parser.add_argument(
        "--rates", nargs="+", type=float, default=[400, 1000, 0], help="in Mbit/s; 0 is no limit"
    )
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if tools := os.environ.get("CUREADY_REGISTRY_TOOLS"):
        use_tools(Path(tools))
    os.environ["CUREADY_CACHE_DIR"] = os.devnull
    with tempfile.TemporaryDirectory() as folder, registry(Path(folder)) as port:
        push(options.wheels, options.compression, port, Path(folder))
        digests = layers(port)
        for rate in options.rates:
            print(f"{rate:.0f} Mbit/s" if rate else "no limit")
            entrance = Link(port, rate).port if rate else port
            race(commands(options.cuready, entrance, digests, Path(folder)), options.runs)


if __name__ == "__main__":
    main()
