"""Writes an exception as a log, with the facts that this process has and a traceback lacks."""

import json
import os
import re
import sys
import traceback
from collections.abc import Iterator

from ._report import report_of
from ._subprocess import run

SECONDS = 10.0
"""How long the command may take over one exception."""

_METADATA_FOLDER = re.compile(r"(?P<name>[^-]+)-(?P<version>[^-]+)\.dist-info")


def is_about_gpu(error: BaseException) -> bool:
    """Whether the messages alone give a finding.

    The source lines and the packages are left out: they can give one whatever was raised.
    """
    messages = (traceback.format_exception_only(link) for link in _chain(error))
    text = "".join(line for lines in messages for line in lines)
    findings = report_of(json.loads(run(["explain", "--json"], text, SECONDS))).findings
    # An `unknown` warning only quotes a line that has a word such as "cuda" in it.
    return any((finding.severity, finding.cause) != ("warning", "unknown") for finding in findings)


def with_facts(error: BaseException) -> str:
    """The traceback, then the interpreter's path and the GPU packages in use."""
    packages = [f"{name}=={version}\n" for name, version in _gpu_packages(error).items()]
    facts = [f"\nPython executable: {sys.executable}\n", *packages]
    return "".join([*traceback.format_exception(error), *facts])


def as_log(error: BaseException) -> str:
    """The traceback, with the facts if they can help to explain it."""
    if is_about_gpu(error):
        return with_facts(error)
    return "".join(traceback.format_exception(error))


def _chain(error: BaseException) -> Iterator[BaseException]:
    """The exception, and those that its traceback shows as its causes or its group's members."""
    waiting, seen = [error], set()
    while waiting:
        link = waiting.pop()
        if id(link) in seen:
            continue
        seen.add(id(link))
        yield link
        earlier = link.__cause__ if link.__suppress_context__ else link.__context__
        members = getattr(link, "exceptions", ())
        related = [earlier, *(members if isinstance(members, tuple) else ())]
        waiting += [other for other in related if isinstance(other, BaseException)]


def _gpu_packages(error: BaseException) -> dict[str, str]:
    """The versions of the frameworks in use, and of NVIDIA's packages, which those load."""
    # A module whose import failed has left `sys.modules`, but is in the traceback.
    frames = (frame for link in _chain(error) for frame, _ in traceback.walk_tb(link.__traceback__))
    modules = {str(frame.f_globals.get("__name__")).partition(".")[0] for frame in frames}
    modules.update(list(sys.modules))
    installed = _installed()
    module_of = json.loads(run(["__modules", "--", *installed], seconds=SECONDS))
    used = {name: version for name, version in installed.items() if module_of.get(name) in modules}
    # Only PyTorch's module has the build's label, such as `+cu124`, when it comes from PyPI.
    for name in used:
        # Asking the module itself could make a lazy one import more.
        own = getattr(sys.modules.get(name), "__dict__", {}).get("__version__")
        if isinstance(own, str) and re.fullmatch(r"\d[\w.+!]*", own):
            used[name] = str(own)
    if not used:
        return {}
    return used | {name: installed[name] for name in installed if name.startswith("nvidia-")}


def _installed() -> dict[str, str]:
    """Each distribution's version. `importlib.metadata` would open a file for each, and be slow."""
    versions: dict[str, str] = {}
    for folder in sys.path:
        try:
            entries = sorted(os.listdir(folder or "."))
        except (OSError, TypeError):
            continue
        for found in filter(None, map(_METADATA_FOLDER.fullmatch, map(os.fsdecode, entries))):
            name = re.sub(r"[_.]+", "-", found["name"]).lower()
            versions.setdefault(name, found["version"])
    return versions
