"""The trace page in Chromium. A script added to the page clicks, and reports what it sees."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import vsm
from tests.debug.kernels import SOURCE, planted, rotating

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --window-size=1400,800 --dump-dom""".split()  # noqa: SIM905
HELPERS = """
const all = selector => [...document.querySelectorAll(selector)];
const texts = selector => all(selector).map(node => node.textContent);
const cell = (row, cycle) => all("#rows .row")[row].querySelectorAll(".value")[cycle];
"""


@pytest.fixture
def browse(tmp_path):
    """Without a browser it skips, unless VSM_REQUIRE_BROWSER is set."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        assert not os.environ.get("VSM_REQUIRE_BROWSER"), "chromium is not on PATH"
        pytest.skip("chromium is not on PATH")

    def run(page, script):
        path = tmp_path / "page.html"
        page.save(path)
        probe = f"{{{HELPERS} document.title = JSON.stringify((() => {{{script}}})());}}"
        text = path.read_text(encoding="utf-8").replace("</body>", f"<script>{probe}</script>")
        path.write_text(text, encoding="utf-8")
        as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        command = [browser, *FLAGS, *as_root, f"--user-data-dir={tmp_path / 'profile'}"]
        done = subprocess.run([*command, path.as_uri()], capture_output=True, timeout=120)
        title = re.search("<title>(.*?)</title>", done.stdout.decode())
        assert title, done.stderr.decode()
        return json.loads(html.unescape(title[1]))

    return run


def test_a_wrong_solution_opens_at_its_first_mismatch(browse):
    # Only the second half is wrong, and its line lies below the first screen.
    source = "zero $ls8\n" * 30 + planted("$d256@0 $lc0", "$d0@0 $lc0")
    verdict, pe, heading, chosen, in_view = browse(
        vsm.trace(source, rotating()),
        """const box = all(".value.chosen")[0].getBoundingClientRect();
        return [texts("#verdict div"), $("pe").value, texts("#detail h2")[0],
          texts(".value.chosen"), box.top > 0 && box.bottom < innerHeight];""",
    )
    assert verdict[0] == "512 value(s) correct, but 512 value(s) mismatch"
    y = rotating().outputs[0].values
    assert verdict[1].startswith(f"Out(0)[512] is {y[0]:g}, but should be {y[512]:g}")
    assert (pe, heading) == ("n0c1b0m0p0", "line 38, step 37, cycle 0, MAU n0c1b0m0p0")
    assert (chosen, in_view) == ([f"0 $mauf {y[0]:g} {y[1]:g}"], True)
    assert "ACCEPTED!!" in vsm.trace(SOURCE, rotating(), steps=range(1))._repr_html_()


def test_numbers_are_whole_and_a_rotation_marks_the_neighbour(browse):
    source = """ipassa $subpeid $nowrite
    msr $aluf $lr0v
    imm f"3.6047684e-05" $lls8v
    fvadd $aluf $aluf $ln0v; imm f"-1.2345678e-30" $lr8v; l1bmd $lb0 $ls16v"""
    shown, clipped, own, links, pe, producer = browse(
        vsm.trace(source, pes="n0c0b0m0"),
        """const shown = texts(".value");
        const clipped = all(".cell").filter(node => node.scrollWidth > node.clientWidth).length;
        cell(1, 0).click();
        const own = texts(".value.from"), links = texts("#detail .origin button");
        all("#detail .origin button")[0].click();
        return [shown, clipped, own, links, $("pe").value, texts(".value.chosen")];""",
    )
    assert "0 GRF1[8] 3.6047684e-05 3.6047684e-05 …" in shown
    assert "0 LM1[0] 7.209537e-05 7.209537e-05" in shown
    assert (clipped, own) == (0, [])
    assert links == ["line 1, step 0, cycle 0, ALU of n0c0b0m0p1"]
    assert (pe, producer) == ("n0c0b0m0p1", ["0 $aluf 1 1 1 1"])
