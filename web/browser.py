"""Serves the built page on loopback and opens Chromium, for its tests and its benchmark."""

import contextlib
import functools
import http.server
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

SITE = Path(__file__).resolve().parent.parent / "dist/web"


class _QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


@contextlib.contextmanager
def served() -> Iterator[str]:
    """Gives the page's address. As on GitHub Pages, that is not the server's root."""
    if not (SITE / "cuready.wasm").exists():
        raise FileNotFoundError(f"there is no page in {SITE}; run web/build")
    handler = functools.partial(_QuietHandler, directory=str(SITE.parent))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{SITE.name}/"
        finally:
            server.shutdown()


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    path = shutil.which("chromium")
    if not path:
        raise FileNotFoundError("there is no chromium on PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        with playwright.chromium.launch(executable_path=path, args=flags) as browser:
            yield browser
