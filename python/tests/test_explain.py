import subprocess
import sys
from pathlib import Path

import cuready
import pytest

NO_MEMORY = "CUDA out of memory. Tried to allocate 2.00 GiB."
NO_DEVICE = "a.cu:4: no CUDA-capable device is detected"
VFIO = "NVRM: GPU 0000:01:00.0 is already bound to vfio-pci."
FAIL = f"raise RuntimeError({NO_MEMORY!r})"
EXPLAINED = "\ncuready found:\nerror[out-of-memory]"


def causes(report: cuready.Report) -> list[str]:
    return [finding.cause for finding in report.findings]


def script(folder: Path, body: str, *, hook: bool = True) -> subprocess.CompletedProcess[str]:
    """Runs a script. Its lines have the same numbers with the hook and without."""
    start = f"import cuready, sys, threading; {'cuready.install_hook()' if hook else ''}\n"
    (folder / "job.py").write_text(start + body)
    return subprocess.run([sys.executable, "job.py"], cwd=folder, capture_output=True, text=True)


def test_a_text_gives_a_report():
    report = cuready.explain(f"step 1\n{NO_MEMORY}\0\udcff")
    assert not report.ok and causes(report) == ["out-of-memory"]
    assert causes(cuready.explain(NO_MEMORY.encode())) == ["out-of-memory"]
    assert causes(cuready.explain("cudaErrorStubLibrary")) == ["driver-stub"]
    assert cuready.explain("all is well").ok


def test_the_less_likely_causes_are_marked():
    first, *others = cuready.explain(NO_DEVICE).findings
    assert not first.alternative and others and all(other.alternative for other in others)


def test_paths_texts_and_exceptions_are_one_story(tmp_path):
    log = tmp_path / "kernel log"
    log.write_text(VFIO)
    for sources in [
        (NO_DEVICE, log),
        (RuntimeError(NO_DEVICE), str(log)),
        ([NO_DEVICE, tmp_path],),
    ]:
        assert causes(cuready.explain(*sources)) == ["vfio-bound"]


@pytest.mark.parametrize("name", ["trian.log", "my logs/trian.log", Path("no such file")])
def test_a_mistyped_path_is_no_all_clear(name):
    with pytest.raises(cuready.Error, match="no such file"):
        cuready.explain(name)


@pytest.mark.parametrize("sources", [(), ([],), (None,), (802,)])
def test_what_is_no_source_is_refused(sources):
    with pytest.raises(cuready.UsageError, match="explain"):
        cuready.explain(*sources)


def test_the_cause_of_an_exception_counts_and_a_circle_of_causes_ends():
    outer, inner = ValueError("training failed"), RuntimeError(NO_MEMORY)
    outer.__cause__, inner.__cause__ = inner, outer
    assert causes(cuready.explain(outer)) == ["out-of-memory"]


@pytest.mark.parametrize(
    "body",
    [
        FAIL,
        f"try:\n    {FAIL}\nexcept RuntimeError as error:\n    raise KeyError(1) from error",
        f"def work():\n    {FAIL}\nthreading.Thread(target=work).start()",
    ],
)
def test_the_hook_adds_to_the_traceback_and_keeps_the_status(tmp_path, body):
    plain, hooked = script(tmp_path, body, hook=False), script(tmp_path, body)
    assert hooked.stderr.startswith(plain.stderr + EXPLAINED)
    assert (hooked.returncode, hooked.stdout) == (plain.returncode, plain.stdout)


@pytest.mark.parametrize(
    "body",
    [
        f"{{}}[1]  # {NO_MEMORY}",
        "open('cuda_notes.txt')",
        "[].cuda()",
        "raise KeyboardInterrupt",
        f"sys.exit({NO_MEMORY!r})",
        f"try:\n    {FAIL}\nexcept RuntimeError:\n    raise KeyError(1) from None",
        f"cuready.remove_hook()\n{FAIL}",
        f"import cuready._command as it; it._NAME = 'absent'\n{FAIL}",
        f"sys.stderr = None\n{FAIL}",
        "class Odd(Exception):\n    def __str__(self): raise TypeError\nraise Odd",
        f"raise cuready.Error({NO_MEMORY!r})",
    ],
)
def test_the_hook_changes_nothing_where_it_has_nothing_to_say(tmp_path, body):
    plain, hooked = script(tmp_path, body, hook=False), script(tmp_path, body)
    assert (hooked.returncode, hooked.stderr) == (plain.returncode, plain.stderr)


def test_other_hooks_are_kept(tmp_path):
    body = f"""
sys.excepthook = lambda *_: print("earlier", file=sys.stderr)
cuready.install_hook()
cuready.install_hook()
ours = sys.excepthook
sys.excepthook = lambda *arguments: (print("later", file=sys.stderr), ours(*arguments))
REMOVE
{FAIL}"""
    shown = script(tmp_path, body.replace("REMOVE", ""), hook=False).stderr
    assert shown.startswith("later\nearlier\n" + EXPLAINED) and shown.count(EXPLAINED) == 1
    removed = script(tmp_path, body.replace("REMOVE", "cuready.remove_hook()"), hook=False)
    assert removed.stderr == "later\nearlier\n"


def test_the_packages_in_use_are_added_and_no_other_is_imported(tmp_path):
    for name in ["torch-2.5.1", "cupy_cuda12x-13.3.0", "nvidia_cublas_cu12-12.4.5.8", "jax-0.4.35"]:
        (tmp_path / f"{name}.dist-info").mkdir()
    (tmp_path / "torch.py").write_text("__version__ = '2.5.1+cu124'")
    (tmp_path / "cupy.py").write_text(FAIL)
    (tmp_path / "jax.py").write_text("print('jax was imported')")
    body = """
import atexit, torch
from cuready._exception import with_facts
atexit.register(lambda: print(with_facts(sys.last_value), "numpy" in sys.modules))
import cupy"""
    done = script(tmp_path, body)
    assert EXPLAINED in done.stderr
    assert f"Python executable: {sys.executable}\n" in done.stdout
    packages = "cupy-cuda12x==13.3.0\ntorch==2.5.1+cu124\nnvidia-cublas-cu12==12.4.5.8\n"
    assert packages in done.stdout and "jax" not in done.stdout
    assert done.stdout.endswith(" False\n")


def test_a_notebook_gets_the_explanation_under_the_traceback(tmp_path, monkeypatch):
    manager = pytest.importorskip("jupyter_client.manager")
    for name in ["IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"]:
        monkeypatch.setenv(name, str(tmp_path))
    kernel, client = manager.start_new_kernel(cwd=tmp_path)

    def outputs(cell: str) -> list[str]:
        """The name of the cell's exception, and what it printed."""
        messages = []
        client.execute_interactive(cell, output_hook=messages.append, stop_on_error=False)
        contents = [message["content"] for message in messages]
        return [content[key] for content in contents for key in ("ename", "text") if key in content]

    try:
        assert outputs("%load_ext cuready") == []
        raised, explained = outputs(FAIL)
        assert raised == "RuntimeError" and "error[out-of-memory]" in explained
        assert outputs("{}[1]") == ["KeyError"]
        assert outputs("%unload_ext cuready") == []
        assert outputs(FAIL) == ["RuntimeError"]
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
