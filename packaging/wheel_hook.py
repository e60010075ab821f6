"""Compiles the command and the runtime's module, and puts both in the wheel.

pip copies the command straight into the environment's folder of programs, so no Python starts it.
`packaging/build` sets CUREADY_TARGET to a Rust target, for a wheel that other machines can use.
"""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.config import BuilderConfig
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

MODULE = "cuready/_native.abi3.so"


def plan(target: str | None) -> tuple[list[str], str]:
    """The cargo command that builds for a target, and the wheel's platform tag."""
    if not target:
        return ["build"], sysconfig.get_platform().replace("-", "_")
    if "windows" in target:
        return ["build", "--target", target], "win_amd64"
    # Zig links against an older glibc than this machine's.
    processor = target.partition("-")[0]
    tag = f"manylinux2014_{processor}.manylinux_2_17_{processor}"
    return ["zigbuild", "--target", f"{target}.2.17"], tag


def built_files(words: list[str], folder: str) -> dict[str, str]:
    """Runs cargo, and returns the path of the last file of each kind, such as `bin`."""
    if not shutil.which("cargo"):
        raise SystemExit("error: building cuready takes Rust, and there is no cargo on PATH")
    done = subprocess.run(
        ["cargo", *words, "--locked", "--message-format=json-render-diagnostics"],
        cwd=folder,
        env={**os.environ, "PYO3_BUILD_EXTENSION_MODULE": "1", "PYO3_NO_PYTHON": "1"},
        stdout=subprocess.PIPE,
        check=True,
    )
    messages = (json.loads(line) for line in done.stdout.splitlines())
    return {it["target"]["kind"][0]: it["filenames"][0] for it in messages if "filenames" in it}


class CargoHook(BuildHookInterface[BuilderConfig]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        words, platform = plan(os.environ.get("CUREADY_TARGET"))
        has_runtime = not platform.startswith("win")
        words += ["--profile", os.environ.get("CUREADY_PROFILE", "release"), "-p", "cuready"]
        if has_runtime:
            words += ["-p", "cuready-python", "--features", "cuready-compute/rules-in-command"]
        files = built_files(words, self.root)

        build_data["pure_python"] = False
        build_data["tag"] = f"{'cp310-abi3' if has_runtime else 'py3-none'}-{platform}"
        build_data["shared_scripts"] = {files["bin"]: Path(files["bin"]).name}
        if not has_runtime:
            build_data["force_include"] = {"packaging/no_runtime.py": "cuready/_native.py"}
        elif version == "editable":
            shutil.copy(files["cdylib"], Path(self.root, "python", MODULE))
        else:
            build_data["force_include"] = {files["cdylib"]: MODULE}
