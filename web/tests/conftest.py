"""These tests run the page that `web/build` made, beside the command that $CUREADY_BIN names."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "web"))

from browser import chromium, served  # noqa: E402

CUREADY = Path(os.environ.get("CUREADY_BIN", ROOT / "target/release/cuready")).resolve()


@pytest.fixture(scope="session")
def address():
    with served() as url:
        yield url


@pytest.fixture(scope="session")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser, address):
    """The open page. It must throw nothing, and ask for nothing but its own files."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(120_000)
        requests, errors = [], []
        context.on("request", lambda request: requests.append((request.method, request.url)))
        tab = context.new_page()
        tab.on("pageerror", errors.append)
        tab.goto(address)
        tab.wait_for_selector("#version:not(:empty)")
        yield tab
    own = {address + path.relative_to(ROOT / "web/site").as_posix() for path in SOURCES}
    own |= {address, address + "cuready.wasm"}
    assert [it for it in requests if it[0] != "GET" or it[1] not in own] == []
    assert errors == []


SOURCES = list((ROOT / "web/site").rglob("*"))


@pytest.fixture
def command():
    """The command's JSON for these arguments, in a folder."""

    def run(words, folder):
        done = subprocess.run([CUREADY, *words, "--json"], cwd=folder, capture_output=True)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    return run
