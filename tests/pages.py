"""Reports as a reader's browser shows them."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
import pytest

WIDTHS = 1280, 375
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_LAYOUT = """async () => {
  await document.fonts.ready;
  const found = [], all = selector => [...document.querySelectorAll(selector)];
  const name = it => `${it.tagName} "${it.textContent.replace(/\\s+/g, ' ').slice(0, 50)}"`;
  for (const it of all("html, main :not(svg, svg *)"))
    if (it.clientWidth && it.scrollWidth > it.clientWidth + 1) found.push(`${name(it)} is wider than its place`);
  for (const it of all("svg text")) {
    const box = it.getBoundingClientRect(), frame = it.ownerSVGElement.getBoundingClientRect();
    if (Math.min(box.left - frame.left, box.top - frame.top, frame.right - box.right, frame.bottom - box.bottom) < -2)
      found.push(`${name(it)} leaves its figure`);
    const {a, b} = it.getScreenCTM();
    if (parseFloat(getComputedStyle(it).fontSize) * Math.hypot(a, b) < 7.5) found.push(`${name(it)} is too small`);
    const family = getComputedStyle(it).fontFamily.split(",")[0];
    if (![...document.fonts].some(face => face.family == family && face.status == "loaded"))
      found.push(`${name(it)} relies on the reader's fonts`);
  }
  return found;
}"""


def faults(*files):
    """Each request, console message, and thing that is cut off or too small to read, at every width.

    The pages are shown with this machine's fonts, and again with only a wide one, as a bare Linux system has.
    """
    with TemporaryDirectory() as folder:
        for name in ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf"):
            shutil.copy(Path(matplotlib.get_data_path(), "fonts", "ttf", name), folder)
        settings = Path(folder, "fonts.conf")
        settings.write_text(f"<fontconfig><dir>{folder}</dir><cachedir>{folder}/cache</cachedir></fontconfig>")
        return _faults(files, os.environ) + _faults(files, os.environ | {"FONTCONFIG_FILE": str(settings)})


def _faults(files, environment):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on the PATH")
    found = []
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_FLAGS, env=dict(environment))
        page = browser.new_page(offline=True)
        page.on("request", lambda it: it.url == file.as_uri() or found.append(f"{file} requests {it.url}"))
        page.on("console", lambda it: found.append(f"{file} logs {it.text}"))
        page.on("pageerror", lambda it: found.append(f"{file} raises {it}"))
        for file in files:
            page.goto(file.as_uri())
            for width in WIDTHS:
                page.set_viewport_size({"width": width, "height": 900})
                found += [f"{file} at {width}: {fault}" for fault in page.evaluate(_LAYOUT)]
    return found
