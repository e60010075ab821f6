"""Runs the command in a fresh process, for the diagnostic functions."""

import json
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from ._command import package_variables, program
from ._report import Error, Json

Target = str | os.PathLike[str]

_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD")


def _environment() -> dict[str, str]:
    """The command's environment, with the loader's variables as this process started with them.

    The loader read those only at the start, so later changes do not affect this process.
    """
    variables = {**os.environ, **package_variables()}
    try:
        entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    except OSError:
        return variables
    at_start = dict(entry.split("=", 1) for entry in entries if "=" in entry)
    # The record is empty if something has set the process's title, which overwrites it.
    if at_start:
        variables = {
            name: value for name, value in variables.items() if name not in _LOADER_VARIABLES
        }
        variables.update({name: at_start[name] for name in _LOADER_VARIABLES if name in at_start})
    return variables


def run(words: list[str], text: str = "", seconds: float | None = None) -> bytes:
    """The command's output, with `text` as its input. Raises `Error` if it could not do its job."""
    done = subprocess.run(
        [program(), *words],
        input=text.encode(errors="replace"),
        capture_output=True,
        env=_environment(),
        timeout=seconds,
    )
    if done.returncode not in (0, 1) or not done.stdout:
        message = done.stderr.decode(errors="replace").strip().removeprefix("error: ")
        raise Error(message.split("\n\n")[0] or f"cuready ended with status {done.returncode}")
    return done.stdout


def run_for_json(
    words: list[str], targets: Iterable[Target] = (), text: str = "", **options: object
) -> Json:
    """The command's JSON. An option whose value is None is left out."""
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    paths = [os.fspath(target) for target in targets]
    result: Json = json.loads(run([*words, *flags, "--json", "--", *paths], text))
    return result
