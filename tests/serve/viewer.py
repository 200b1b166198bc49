"""The OHIF viewer opens a CT series and a JPEG loop, in headless Chromium: `make test-viewer`.

It takes the built viewer from OHIF_DIR, configures it as docs/serve.md says, and leaves screenshots
in build/viewer.
"""

import io
import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.catalog.sites import archive_folder
from tests.command import ROOT, SAMPLES
from tests.serve.running import recipe, server, write_loop
from tests.servers import program

PICTURES = ROOT / "build/viewer"
WAIT_MS = 180_000
VIEWPORT = {"x": 400, "y": 120, "width": 600, "height": 520}  # where the image is drawn
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--enable-unsafe-swiftshader",  # WebGL with no graphics card
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def viewer(here):
    """The address of a viewer that knows one server, which has two studies."""
    shutil.copytree(os.environ["OHIF_DIR"], "ohif")
    Path("ohif/init-service-worker.js").write_text("")  # It would load a script from the internet.
    of_study = {"StudyInstanceUID": "2.25.1", "SeriesInstanceUID": "2.25.1.1"}
    write_loop("in/loop.dcm", 12, 256, PatientName="Loop^Simulated", PatientID="LOOP", **of_study)
    archive_folder("in", "cold/loop.tsvq")
    archive_folder(SAMPLES / "ct", "cold/ct.tsvq")
    files = partial(SimpleHTTPRequestHandler, directory="ohif")
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as pages:
        origin = f"http://127.0.0.1:{pages.server_port}"
        threading.Thread(target=pages.serve_forever, daemon=True).start()
        with server("cold", "--allow-origin", origin) as served:
            config = recipe("window.config").replace("http://127.0.0.1:8080/dicom-web", served.url)
            config += "window.config.investigationalUseDialog = { option: 'never' };"
            Path("ohif/app-config.js").write_text(config)
            yield origin
            statuses = {line.split()[2] for line in served.log.read_text().splitlines()[1:]}
            assert statuses <= {"200", "204"}
        pages.shutdown()


def wait_for_picture(page, is_right):
    page.wait_for_selector("canvas.cornerstone-canvas")
    for _ in range(60):
        shot = page.screenshot(clip=VIEWPORT)
        pixels = np.array(Image.open(io.BytesIO(shot)).convert("RGB")).astype(int)
        if is_right(*np.moveaxis(pixels, -1, 0)):
            return pixels
        page.wait_for_timeout(1000)
    page.screenshot(path=PICTURES / "failed.png")
    pytest.fail("the picture did not appear")


def shows_tissue(red, green, blue):
    return ((red == blue) & (red > 60) & (red < 200)).mean() > 0.1


def is_disc(red, green, blue):
    return (abs(red - 220) < 12) & (abs(green - 40) < 12) & (abs(blue - 40) < 12)


def test_the_study_list_opens_a_ct_series_and_a_loop(viewer):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(WAIT_MS)
        page.add_init_script("localStorage.setItem('shownTours', '[\"basicViewerTour\"]')")
        asked = []
        page.on("request", lambda request: asked.append(request.url))

        def open_study(patient):
            page.goto(viewer)
            page.get_by_text(patient, exact=True).click()
            page.screenshot(path=PICTURES / "list.png")
            page.get_by_text("Basic Viewer").first.click()

        open_study("PHANTOM")
        wait_for_picture(page, shows_tissue)
        expect(page.get_by_text("(1/8)")).to_be_visible(timeout=WAIT_MS)
        page.screenshot(path=PICTURES / "ct.png")

        open_study("LOOP")
        first = wait_for_picture(page, lambda *colours: is_disc(*colours).mean() > 0.03)
        page.mouse.click(700, 600)
        page.keyboard.press("End")
        before = is_disc(*np.moveaxis(first, -1, 0))
        wait_for_picture(page, lambda *colours: (is_disc(*colours) & ~before).mean() > 0.01)
        page.screenshot(path=PICTURES / "loop.png")
    assert [url for url in asked if "//" in url and "//127.0.0.1:" not in url] == []
