"""The step of the GitHub Action, with the variables that action.yml gives it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PTX = ".version 7.0\n.target sm_{}\n.address_size 64\n.visible .entry k() {{ ret; }}\n"


@pytest.fixture
def gate(tmp_path):
    (tmp_path / "my dist").mkdir()
    for name, target in [("my dist/a b.ptx", 70), ("my dist/new.ptx", 80), ("old.ptx", 70)]:
        (tmp_path / name).write_text(PTX.format(target))
    names = re.findall(r"(GATE_\w+): \$\{\{ inputs\.(\w+) }}", (ROOT / "action.yml").read_text())

    def run(**inputs):
        variables = {variable: inputs.pop(name, "") for variable, name in names}
        assert not inputs
        summary = tmp_path / "summary.md"
        summary.write_text("")
        variables["PATH"] = f"{Path(sys.executable).parent}:{os.defpath}"
        variables["GITHUB_STEP_SUMMARY"] = str(summary)
        command = ["bash", ROOT / "packaging/gate"]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        return done.returncode, summary.read_text() + done.stderr

    return run


@pytest.mark.parametrize(
    ("inputs", "status", "words"),
    [
        ({"gpus": "A100, RTX 4090\n9.0\n"}, 0, "RTX 4090"),
        ({"gpus": "T4"}, 1, "no-kernel-image"),
        ({"gpus": "T4", "ignore": "new.*\n"}, 0, "a b.ptx"),
        ({"gpus": "A100", "require": "native"}, 1, "no-kernel-image"),
        ({"gpus": "V100", "driver": "418", "ignore": "new.*"}, 1, "ptx-too-new"),
        ({"baseline": "old.ptx"}, 1, "from jit to fails"),
        ({}, 2, "give gpus or a baseline"),
        ({"gpus": "T4", "files": "dist/*.whl"}, 2, "no such file"),
        ({"gpus": "$(echo T4)"}, 2, "unknown GPU"),
    ],
)
def test_the_gate(inputs, status, words, gate):
    found, said = gate(**{"files": " my dist/*.ptx\n", **inputs})
    assert (found, words in said) == (status, True), said
