"""The page's JSON is the command's."""

import gzip
import json
import lzma
import os
import re
import shlex
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "crates/cuready/tests/cli"
EXAMPLES = ROOT / "web/site/examples"
WHEELS = Path(os.environ.get("CUREADY_WHEELS", Path.home() / ".cache/cuready-wheels"))
LABELLED = Path(os.environ.get("CUREADY_LOG_TRUTH", ROOT / "../shared/logs"))
EXPECTATIONS = ("# ", "=> ", "says ", "first-fix ", "omits ")

ANSWER_EACH = """async (logs) => {
    const engine = new (await import("./engine.js")).Engine();
    const answers = [];
    for (const [at, log] of logs.entries()) {
        const files = [new File([log], `${at}.log`)];
        answers.push(...(await engine.answer(files, { gpus: [], driver: null })));
    }
    return JSON.stringify(answers);
}"""


def fixture_logs():
    cases = [it for path in FIXTURES.glob("logs/*.txt") for it in path.read_text().split("\n\n")]
    for path in FIXTURES.glob("dumps/*.txt"):
        cases += ["# " + it for it in path.read_text().split("## ")[1:]]
    lines = (case.split("\n") for case in cases)
    return ["\n".join(it for it in case if not it.startswith(EXPECTATIONS)) for case in lines]


def labelled_logs():
    if not LABELLED.is_dir():
        pytest.skip(f"there is no folder {LABELLED}")
    files = [*LABELLED.glob("*.jsonl"), *LABELLED.parent.glob("failing-logs/*.jsonl")]
    return [json.loads(line)["log"] for path in files for line in path.read_text().splitlines()]


@pytest.mark.parametrize("source", [fixture_logs, labelled_logs])
def test_logs(source, page, command, tmp_path):
    logs = source()
    for at, log in enumerate(logs):
        (tmp_path / f"{at}.log").write_text(log)
    with ThreadPoolExecutor(2) as pool:
        expected = pool.map(
            lambda at: command(["explain", f"{at}.log"], tmp_path), range(len(logs))
        )
        answers = json.loads(page.evaluate(ANSWER_EACH, logs))
    assert len(logs) > 50
    for log, answer, report in zip(logs, answers, expected, strict=True):
        assert json.loads(answer["json"]) == report, log
        facts = (fact for finding in report["findings"] for fact in finding["evidence"])
        quoted = {int(found[1]) for fact in facts if (found := re.match(r"line (\d+):", fact))}
        lines = [line for excerpt in answer["excerpts"] for line in excerpt["lines"]]
        assert {line["number"] for line in lines if line["is_quoted"]} == quoted, log
    print(f"{len(logs)} logs")


def compare(page, command, folder):
    """Runs the commands that the page shows. Returns their first words."""
    page.wait_for_selector("#answers > *")
    assert page.locator("#answers > section").count(), page.inner_text("#answers")
    verbs = []
    for details in page.locator("#answers details").all():
        _, *words = shlex.split(details.locator("code").text_content())
        expected = command(words, folder)
        # A repair is suggested only after a dry run, which needs temporary files.
        for finding in expected["findings"] if words[0] == "scan" else []:
            finding["fixes"] = [it for it in finding["fixes"] if "cuready repair" not in str(it)]
        assert json.loads(details.locator("pre").text_content()) == expected
        verbs.append(words[0])
    return verbs


def pick(page, gpus, driver=""):
    page.fill("#gpu", gpus)
    page.select_option("#driver", driver)


@pytest.mark.parametrize(
    ("names", "verbs"),
    [
        (["log.gz"], ["explain"]),
        (["log.xz", "utf-16.log", "logs.zip"], ["explain"]),
        (["empty.log"], ["explain"]),
        (["cut.gz"], ["explain"]),
        (["saxpy.ptx"], ["scan"]),
        (["it's a.whl", "log.gz"], ["explain", "scan"]),
        (["cut.whl"], ["scan"]),
        (["picture.png"], ["scan"]),
        (["snapshot.json"], ["check"]),
        (["format-1.json", "saxpy.ptx"], ["check"]),
        (["sorted-utf-16.json", "log.gz"], ["explain"]),
    ],
)
def test_each_kind_of_file(names, verbs, page, command, tmp_path):
    log, ptx = (EXAMPLES / "new-gpu.log").read_text(), (EXAMPLES / "saxpy.ptx").read_text()
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    shutil.copy(FIXTURES / "snapshots/format-1.json", tmp_path)
    for name, members in [("logs.zip", {"a/1.log": log}), ("it's a.whl", {"a/k.ptx": ptx})]:
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, text in members.items():
                archive.writestr(member, text)
    snapshot = json.loads((EXAMPLES / "snapshot.json").read_text())
    made = {
        "log.gz": gzip.compress(log.encode()),
        "log.xz": lzma.compress(log.encode()),
        "utf-16.log": (EXAMPLES / "windows.log").read_text().encode("utf-16"),
        "empty.log": b"",
        "cut.gz": gzip.compress(log.encode() * 5000)[:-2000],
        "cut.whl": (tmp_path / "it's a.whl").read_bytes()[:-30],
        "picture.png": b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4,
        "sorted-utf-16.json": json.dumps(snapshot, sort_keys=True, indent=8).encode("utf-16"),
    }
    for name, content in made.items():
        (tmp_path / name).write_bytes(content)
    pick(page, "T4, 9.0", "535")
    page.set_input_files("#chooser", [tmp_path / name for name in names])
    assert compare(page, command, tmp_path) == verbs


@pytest.mark.parametrize("wheel", sorted(WHEELS.glob("*.whl")), ids=lambda wheel: wheel.name)
def test_real_wheels(wheel, page, command):
    """`tests/real_wheels.py` downloads them."""
    pick(page, "GTX 1080, A100, RTX 5090", "570")
    page.set_input_files("#chooser", wheel)
    assert compare(page, command, WHEELS) == ["scan"]
