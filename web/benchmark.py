"""Times the page and the command on one wheel, in turns, and measures the page's memory."""

import argparse
import statistics
import subprocess
import time
from pathlib import Path

from browser import SITE, chromium, served
from playwright.sync_api import Browser


def renderer_peak(browser: Browser) -> int:
    """The peak resident bytes of the largest renderer, which holds the page and its worker."""
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    states = (Path(f"/proc/{it['id']}/status") for it in processes if it["type"] == "renderer")
    return max(int(path.read_text().split("VmHWM:")[1].split()[0]) for path in states) * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--cuready", default=SITE.parent.parent / "target/release/cuready")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    of_command, of_page, peaks = [], [], []
    with served() as address, chromium() as browser:
        for _ in range(options.runs):
            start = time.perf_counter()
            words = [options.cuready, "scan", "--sizes", "--json", options.wheel]
            subprocess.run(words, stdout=subprocess.DEVNULL, check=True)
            of_command.append(time.perf_counter() - start)

            with browser.new_page() as page:
                page.goto(address)
                page.wait_for_selector("#version:not(:empty)")
                start = time.perf_counter()
                page.set_input_files("#chooser", options.wheel)
                page.wait_for_selector(".grid", timeout=0)
                of_page.append(time.perf_counter() - start)
                peaks.append(renderer_peak(browser))
    command, in_page = statistics.median(of_command), statistics.median(of_page)
    print(f"command {command:.2f} s, page {in_page:.2f} s: {in_page / command:.2f} times as long")
    print(f"the page's process peaked at {max(peaks) / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
