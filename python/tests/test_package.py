import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import cuready
import pytest

PTX = ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }\n"
SCRIPT = str(Path(sys.executable).parent / "cuready")


@pytest.mark.parametrize("command", [[SCRIPT], [sys.executable, "-m", "cuready"]])
def test_the_command_works_and_finds_its_own_environment(command, driver):
    def run(*args, **variables):
        variables["LD_LIBRARY_PATH"] = str(driver)
        words = [*command, *args, "--json", "--root", driver / "root"]
        return subprocess.run(words, env=variables, capture_output=True, text=True)

    report = json.loads(run("check", "pytest").stdout)
    assert report["host"]["gpus"][0]["kernel"] == "passed"
    assert report["verdicts"] == {"sm_90": "no-gpu-code"}
    assert run(CUDA_VISIBLE_DEVICES="").returncode == 1
    assert run("--no-such-flag").returncode == 2


def test_ctrl_c_ends_the_command_at_once(driver, tmp_path):
    pid = tmp_path / "pid"
    variables = {"LD_LIBRARY_PATH": str(driver), "FAKE_FAULT": "cuInit:hang", "FAKE_PID": str(pid)}
    with subprocess.Popen([SCRIPT], env=variables, stdout=subprocess.PIPE) as command:
        while not pid.exists() and command.poll() is None:
            time.sleep(0.01)
        command.send_signal(signal.SIGINT)
        assert command.communicate()[0] == b""
    assert command.returncode == -signal.SIGINT


def test_scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("--k.ptx").write_text(PTX)
    report = cuready.scan(Path("--k.ptx"), gpus=["RTX 4090", "7.5"], driver="535")
    assert report.verdicts == {"sm_75": "fails", "sm_89": "jit"}
    assert not report and report.findings[0].cause == "no-kernel-image"
    assert report.json["files"][0]["ptx"] == {"compute_80": 1}
    assert cuready.scan("--k.ptx", gpus="a100").ok
    assert not cuready.scan("--k.ptx", gpus="a100", require="native").ok


def test_bad_input_raises_with_its_name():
    with pytest.raises(cuready.Error, match="absent.so: no such file"):
        cuready.scan("./absent.so")
    with pytest.raises(cuready.Error, match="GTX 9999"):
        cuready.scan("pytest", gpus="GTX 9999")


def test_check_and_devices(python):
    script = """
assert cuready.require(root=ROOT).findings == []
assert cuready.check(root=ROOT, passive=True).json["host"]["passive"]
print([(gpu.index, gpu.target, gpu.memory_free >> 30) for gpu in cuready.devices()])
"""
    assert python(script, FAKE_GPUS="90,86") == "[(0, 'sm_90', 7), (1, 'sm_86', 7)]\n"
    assert python("print(cuready.devices())", FAKE_GPUS="") == "[]\n"


def test_require_raises_the_finding_and_it_survives_pickling(python):
    script = """
import pickle
os.environ["CUDA_VISIBLE_DEVICES"] = "\\x1b[2J"
with pytest.raises(cuready.NotReadyError) as raised:
    cuready.require(root=ROOT)
error = pickle.loads(pickle.dumps(raised.value))
assert error.finding.fixes[0].command == "unset CUDA_VISIBLE_DEVICES"
print(error)
"""
    shown = python(script)
    assert shown.startswith("error[device-hidden]: ") and "\x1b" not in shown


def test_the_caller_is_left_fit_to_fork(python):
    script = """
assert cuready.check(root=ROOT).findings[0].cause == "driver-crashed"
assert "libcuda" not in open("/proc/self/maps").read()
print(len(os.listdir("/proc/self/task")))
"""
    assert python(script, FAKE_FAULT="cuInit:crash") == "1\n"


def test_a_search_path_set_too_late_is_ignored_as_the_loader_ignores_it(python):
    script = "os.environ['LD_LIBRARY_PATH'] = '/nowhere'; print(cuready.check(root=ROOT).ok)"
    assert python(script) == "True\n"


def test_which_tells_what_this_process_has_loaded(python, driver):
    script = """
import ctypes
assert cuready.which() == []
ctypes.CDLL("libcuda.so.1")
(library,) = cuready.which()
print(library.path, library.version, library.why, library.deleted)
"""
    expected = f"{driver}/libcuda.so.580.65.06 580.65.06 found through LD_LIBRARY_PATH False\n"
    assert python(script) == expected


def test_run_hands_on_none_of_pythons_own_signal_handling():
    show = ["sed", "-nE", r"s/^Sig(Blk|Ign).*(.{7})$/\2/p", "/proc/self/status"]
    watched = subprocess.run([SCRIPT, "run", *show], capture_output=True, check=True)
    assert watched.stdout == subprocess.run(show, capture_output=True, check=True).stdout
    ended = subprocess.run([SCRIPT, "run", "sh", "-c", "kill -INT $$"])
    assert ended.returncode == -signal.SIGINT


def test_the_wheel_installs_the_program_itself_and_knows_its_version():
    assert Path(SCRIPT).read_bytes().startswith(b"\x7fELF")
    said = subprocess.run([SCRIPT, "--version"], capture_output=True, text=True).stdout
    assert said.split() == ["cuready", cuready.__version__]


def test_diagnosing_needs_no_numpy(python, tmp_path):
    (tmp_path / "numpy.py").write_text("raise ImportError('broken')")
    script = """
print(cuready.check(root=ROOT).ok)
print(cuready.explain(RuntimeError("CUDA error: out of memory")).findings[0].cause)
"""
    assert python(script) == "True\nout-of-memory\n"
