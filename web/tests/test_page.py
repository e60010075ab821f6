"""What a visitor sees and does."""

import gzip
import json
from pathlib import Path

import pytest
from browser import SITE
from playwright.sync_api import expect

expect.set_options(timeout=60_000)
EXAMPLES = Path(__file__).resolve().parents[1] / "site/examples"
MARKUP = "<img src=x onerror=alert(1)><b>"


def give(page, name, content):
    page.set_input_files("#chooser", {"name": name, "mimeType": "text/plain", "buffer": content})


def explain(page, text):
    page.fill("#text", text)
    page.press("#text", "Control+Enter")


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        ("A new GPU", "no-kernel-image"),
        ("collect_env", "cpu-only-build"),
        ("A Windows DLL", "library-missing"),
        ("A kernel", "no-kernel-image"),
        ("A snapshot", "no-kernel-image"),
    ],
)
def test_each_example_gets_its_cause_and_fits_a_phone(label, cause, page):
    page.set_viewport_size({"width": 340, "height": 700})
    page.get_by_role("button", name=label).click()
    expect(page.locator(".finding.error .tags a").first).to_have_text(cause)
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_by_keyboard_from_the_log_to_its_fix(page):
    page.keyboard.press("Tab")
    page.keyboard.insert_text((EXAMPLES / "new-gpu.log").read_text())
    page.keyboard.press("Control+Enter")
    expect(page.locator("#answers h2")).to_be_focused()

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_contain_text("What to do")
    page.keyboard.press("Escape")
    expect(page.locator(".tags a:focus")).to_have_text("no-kernel-image")

    while page.locator(":focus").inner_text() != "Copy":
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(":focus")).to_have_text("Copied")
    assert " -m pip install torch==" in page.evaluate("navigator.clipboard.readText()")

    page.get_by_role("link", name="line 4").press("Enter")
    expect(page.locator(":focus mark")).to_contain_text("sm_120 is not compatible")


def test_a_cause_has_an_address_of_its_own(page, address):
    page.goto(f"{address}#cause/fabric-manager")
    expect(page.locator("dialog h2")).to_have_text("fabric-manager")


def test_the_grid_follows_the_picked_gpus(page):
    give(page, "k.ptx", (EXAMPLES / "saxpy.ptx").read_bytes())
    expect(page.locator(".overall td")).to_have_text(["fails"] * 3 + ["jit"] * 6)
    expect(page.locator(".bars code")).to_have_text(["compute_80", "k.ptx"])
    assert page.locator(".finding").count() == 0
    page.fill("#gpu", "RTX 4090")
    page.press("#gpu", "Enter")
    expect(page.locator(".overall td")).to_have_text(["jit"])
    page.select_option("#driver", "470")
    expect(page.locator(".overall td")).to_have_text(["fails"])
    page.fill("#gpu", "RTX 4091")
    page.press("#gpu", "Enter")
    expect(page.locator(".notice.error")).to_contain_text("RTX 4091: unknown GPU; the nearest are")
    page.get_by_role("button", name="Remove RTX 4091").click()
    expect(page.locator(".overall td")).to_have_text(["fails"])


def test_a_dropped_file_is_read(page):
    page.evaluate("""() => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(["CUDA error: out of memory"], "job.log"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }""")
    expect(page.locator(".tags a").first).to_have_text("out-of-memory")


def test_users_text_stays_text(page):
    explain(page, f"{MARKUP} \u202e CUDA error: out of memory {MARKUP}")
    expect(page.locator("mark")).to_contain_text(f"{MARKUP} \\u{{202e}} CUDA")
    give(page, f"{MARKUP}.ptx", (EXAMPLES / "saxpy.ptx").read_bytes())
    expect(page.locator(".grid")).to_contain_text(MARKUP)
    assert page.locator("main img, main b").count() == 0


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("cut.whl", b"PK\x03\x04" + bytes(100), "cut.whl: truncated"),
        ("cut.json", (EXAMPLES / "snapshot.json").read_bytes()[:900], "cut.json: truncated"),
        (
            "new.json",
            json.dumps({"redacted": True, "format": 9, "cuready": "9"}).encode(),
            "has format 9",
        ),
        ("fenced.md", b"```\n" + (EXAMPLES / "snapshot.json").read_bytes(), "one JSON object"),
        ("empty.log", b"", "The log is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_a_message_and_the_next_is_read(name, content, words, page):
    give(page, name, content)
    expect(page.locator(".notice").first).to_contain_text(words)
    assert page.locator(".notice.good").count() == 0
    page.get_by_role("button", name="Clear").click()
    explain(page, "CUDA error: out of memory")
    expect(page.locator(".tags a").first).to_have_text("out-of-memory")


def test_a_long_read_shows_progress_and_can_be_cancelled(page):
    page.evaluate("""() => {
        const part = new Blob(["step 12 went as the others did\\n".repeat(100_000)]);
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(Array(20_000).fill(part), "endless.log"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }""")
    expect(page.locator("#progress-words")).to_contain_text("MB of 62.0 GB")
    workers = []
    page.on("worker", workers.append)
    page.select_option("#driver", "570")
    expect(page.locator("#progress-words")).to_contain_text("MB of 62.0 GB")
    assert workers == [], "picking a driver must not start the read again"
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".notice")).to_have_text("Cancelled.")
    page.get_by_role("button", name="A new GPU").click()
    expect(page.locator(".tags a").first).to_have_text("no-kernel-image")


def test_the_whole_site_is_under_2_mb_compressed():
    files = [path for path in SITE.rglob("*") if path.is_file()]
    assert sum(len(gzip.compress(path.read_bytes(), 6)) for path in files) < 2_000_000


def test_a_browser_whose_modules_cannot_wait_reads_files_too(page):
    script = "delete WebAssembly.Suspending;\n" + (SITE / "worker.js").read_text()
    served = []

    def serve(route):
        served.append(route.fulfill(body=script, content_type="text/javascript"))

    page.context.route("**/worker.js", serve)
    give(page, "long.log", b"all is well\n" * 3_000_000 + b"CUDA error: out of memory\n")
    expect(page.locator(".quoted th")).to_have_text("3000001")
    assert served
