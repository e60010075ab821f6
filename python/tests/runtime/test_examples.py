"""The examples, and the Python in the manual's pages on the runtime."""

import operator
import re
import runpy
from pathlib import Path

import cuready.array
import pytest

ROOT = Path(__file__).resolve().parents[3]


def printed_number(name, capsys):
    runpy.run_path(str(ROOT / f"examples/{name}.py"), run_name="__main__")
    return float(re.search(r"[\d.]+", capsys.readouterr().out)[0])


def test_kmeans_finds_the_centres(default, backend, module, capsys):
    # The mean of 2,500 points has a standard error of 0.02.
    assert printed_number("kmeans", capsys) < 0.1


def test_logistic_regression_nears_the_best_possible(default, capsys):
    # The two classes overlap, so that is 97.6%.
    assert 97 <= printed_number("logistic_regression", capsys) <= 98


@pytest.mark.parametrize("name", ["digits_mlp", "digits_cnn"])
def test_the_networks_learn_the_digits(default, is_double, name, capsys):
    pytest.importorskip("sklearn")
    if is_double:
        pytest.skip("the double is too slow")
    assert printed_number(name, capsys) >= 95


TRAINER = r"""
import re, runpy, io, contextlib
sys.argv[1:] = os.environ["FLAGS"].split()
with contextlib.redirect_stdout(io.StringIO()) as out:
    runpy.run_path(HERE + "/../../../examples/example_trainer.py", run_name="__main__")
form = r"(\d{6}/\d{6}) lambda = N x = \[N N] y = \[N N]".replace("N", r"(-?\d\.\d{6})")
lines = [re.fullmatch(form, it).groups() for it in out.getvalue().splitlines()]
last = {name: list(map(float, numbers)) for name, *numbers in lines}
assert len(lines) == 16 * 40 and len(last) == 16 and "000003/000003" in last
assert np.allclose(list(last.values()), [2, 0.894427, -0.447214, 1.788854, -0.894427], atol=2e-6)
"""
FLAGS = "--num_concurrent_sessions=4 --num_concurrent_steps=4 --num_iterations=40"


def test_the_trainer_converges_on_16_threads(on_either):
    on_either(TRAINER, FLAGS=FLAGS)
    on_either(TRAINER, FLAGS=f"{FLAGS} --use_gpu")


def test_the_trainer_converges_where_only_one_thread_may_have_the_context(simulate):
    only_one = """
assert calls("cuGraphLaunch") and len({it[1] for it in calls("cuLaunchKernel")}) == 1
"""
    simulate(TRAINER + only_one, FLAGS=f"{FLAGS} --use_gpu=true", FAKE_ONE_THREAD="1")


def check_claims(*names, least=5):
    pages = [(ROOT / f"docs/{name}.md").read_text() for name in names]
    code = "\n".join(
        block for it in pages for block in re.findall(r"```python\n(.*?)```", it, re.S)
    )
    code, claims = re.subn(r"^(\S.*?) +# gives (.*)$", r"assert (\1) == \2", code, flags=re.M)
    exec(code, {})
    assert claims >= least


def test_the_manual_on_datasets_gives_what_it_says(default, backend, module):
    check_claims("runtime", "kernels")


def test_the_manual_on_python_kernels_gives_what_it_says(default):
    check_claims("cuda", least=4)


def test_the_manual_on_arrays_gives_what_it_says(default):
    check_claims("arrays", "linalg", "nnet")


def test_the_names_that_the_manual_gives_for_cudarrays_exist():
    names = re.findall(r"`xp\.([\w.]+)", (ROOT / "docs/cudarray.md").read_text())
    assert len(names) > 80
    for name in names:
        operator.attrgetter(name)(cuready.array)
