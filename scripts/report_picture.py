"""Makes docs/report.png again from a real sample. Usage: python scripts/report_picture.py [SAMPLE_FOLDER]"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from postmortem.api.diagnose import diagnose
from postmortem.api.render import render

ROOT = Path(__file__).parents[1]
WIDTH = 1100


def main() -> None:
    sample = sys.argv[1] if len(sys.argv) > 1 else ROOT / "sample_dumps" / "xla-stuck-core"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 800})
        page.set_content(render(diagnose([sample])))
        bottom = page.evaluate("document.querySelector('#graph .card').getBoundingClientRect().bottom")
        page.set_viewport_size({"width": WIDTH, "height": round(bottom) + 10})
        page.screenshot(path=ROOT / "docs" / "report.png")


if __name__ == "__main__":
    main()
