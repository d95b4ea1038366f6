"""The trace page in Chromium. A script added to the page clicks, and reports what it sees."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import vsm
from tests.debug.kernels import SOURCE, planted, rotating

PROGRAMS = Path(__file__).parents[2] / "programs"
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --window-size=1400,800 --dump-dom""".split()  # noqa: SIM905
HELPERS = """
const all = selector => [...document.querySelectorAll(selector)];
const texts = selector => all(selector).map(node => node.textContent);
const cell = (row, cycle) => all("#rows .row")[row].querySelectorAll(".value")[cycle];
const heading = () => texts("#detail h2")[0];
const press = (key, shiftKey = false) => document.activeElement.dispatchEvent(
  new KeyboardEvent("keydown", {key, shiftKey, bubbles: true, cancelable: true}));
function enter(id, text) {
  $(id).focus(), $(id).value = text, press("Enter");
  return heading();
}
const madeFrom = () => all("#detail section")
  .filter(each => each.firstChild.textContent === "Made from")
  .flatMap(each => [...each.querySelectorAll("button")]);
// The heading and the operands of every panel to which clicks lead from the present one.
function reached(isGoal = () => false) {
  const seen = new Map(), links = [{click() {}}];
  reveal = () => {};  // to draw the timeline after each of so many clicks takes long
  for (const link of links) {
    link.click();
    if (!seen.has(heading())) links.push(...madeFrom());
    seen.set(heading(), texts("#detail .access b"));
    if (isGoal()) break;
  }
  return seen;
}
"""


@pytest.fixture
def browse(tmp_path):
    """Without a browser it skips, unless VSM_REQUIRE_BROWSER is set."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        assert not os.environ.get("VSM_REQUIRE_BROWSER"), "chromium is not on PATH"
        pytest.skip("chromium is not on PATH")

    def run(pages, script):
        """Of one page, or of a list of them, which share one start of the browser."""
        result = f"(() => {{ try {{ {script} }} catch (e) {{ return e.stack; }} }})()"
        probe = f"<script>{{{HELPERS} onload = () => window.result = {result};}}</script>"
        frames = "".join(
            f'<iframe width=1400 height=700 srcdoc="{html.escape(each.html + probe)}"></iframe>'
            for each in (pages if isinstance(pages, list) else [pages])
        )
        report = "document.title = JSON.stringify(Array.from(frames, each => each.result))"
        path = tmp_path / "page.html"
        path.write_text(f'<meta charset="utf-8"><body onload="{report}">{frames}', encoding="utf-8")
        as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        command = [browser, *FLAGS, *as_root, f"--user-data-dir={tmp_path / 'profile'}"]
        done = subprocess.run([*command, path.as_uri()], capture_output=True, timeout=120)
        title = re.search("<title>(.*?)</title>", done.stdout.decode())
        assert title, done.stderr.decode()
        found = json.loads(html.unescape(title[1]))
        return found if isinstance(pages, list) else found[0]

    return run


def test_a_wrong_solution_opens_at_its_first_mismatch(browse):
    # Only the second half is wrong, and its line lies below the first screen.
    source = "zero $ls8\n" * 30 + planted("$d256@0 $lc0", "$d0@0 $lc0")
    verdict, pe, heading, chosen, in_view = browse(
        vsm.trace(source, rotating()),
        """const box = all(".value.chosen")[0].getBoundingClientRect();
        return [texts("#verdict > div > *"), $("pe").value, texts("#detail h2")[0],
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
        const own = texts(".value.from"), links = madeFrom().map(each => each.textContent);
        madeFrom()[0].click();
        return [shown, clipped, own, links, $("pe").value, texts(".value.chosen")];""",
    )
    assert "0 GRF1[8] 3.6047684e-05 3.6047684e-05 …" in shown
    assert "0 LM1[0] 7.209537e-05 7.209537e-05" in shown
    assert (clipped, own) == (0, [])
    assert links == ["line 1, ALU", "p1"]
    assert (pe, producer) == ("n0c0b0m0p1", ["0 $aluf 1 1 1 1"])


def example(name):
    (testcase,) = (PROGRAMS / name).glob("testcase.vsm*")
    return (PROGRAMS / name / "solution.vsm").read_text(), vsm.Testcase.load(testcase)


def test_the_links_lead_to_each_changed_address_of_the_matrix_product(browse):
    source, testcase = example("matmul")
    changes = [(x, shift) for x in re.finditer(r"(\$l[mn])(\d+)v", source) for shift in (2, 64)]
    assert len(changes) == 12
    goals, pages = [], []
    for old, shift in changes:
        before, new = source[: old.start()], f"{old[1]}{int(old[2]) + shift}v"
        goals.append((f"line {len(before.splitlines())},", new))
        pages.append(vsm.trace(before + new + source[old.end() :], testcase, name=new))
    # No search and no jump: only the links to producers, from where the page opens.
    script = 'return [...reached(() => texts("#detail .access b").includes(data.name))].at(-1);'
    for (line, operand), (heading, shown) in zip(goals, browse(pages, script), strict=True):
        assert (heading[: len(line)], operand in shown) == (line, True)


def test_a_reduction_leads_to_the_mab_with_the_wrong_input(browse):
    source = "ipassa $mabid $nowrite\nl1bmriiadd $aluf $lb0\nnop/3\nl1bmm $lb0 $ln0v\n"
    check = "d getf $n0n0c0b0m0p0 1 # expect=[0] / Int"
    panels = browse(vsm.trace(source + check), "return [...reached().keys()];")
    assert {each for each in panels if each.startswith("line 1,")} == {
        f"line 1, step 0, cycle 0, ALU n0c0b0m{mab}p0" for mab in range(16)
    }


FINDING = """imm i"1145" $lr0v
imm i"114" $lln104v
imm f"31.75" $lr8v
mvp/n512 $lc0@.0 $d992
"""


def test_find_takes_whole_values_first_and_marks_them(browse):
    typed = ["114", "145", "lm1[105]", "0x41FE0000", "DRAM[1024]", "DRAM[1504]", "$lr8v"]
    found = browse(
        vsm.trace(FINDING, pes="n0c0b0m0p0"),
        f"""return {typed}.map(text => [enter("find", text).split(",")[0],
          texts("#detail mark")[0], $("status").textContent]);""",
    )
    assert [each[:2] for each in found] == [
        ["line 2", "114"],
        ["line 1", "145"],
        ["line 2", "LM1[104]"],
        ["line 3", "41fe0000_41fe0000"],
        ["line 4", "DRAM n0[992+512]"],
        ["line 4", None],
        ["line 3", "$lr8v"],
    ]
    assert "1 of 4." in found[0][2]
    assert ["No whole match" in found[1][2], "is not in this trace" in found[5][2]] == [True] * 2


def test_keys_and_jumps_work_after_each_control(browse):
    jumped, again, refused, after_pe, after_bits, back, skipped = browse(
        vsm.trace("zero $lr0v\n# nothing\nzero $lr8v\nnop/3\nzero $lr16v\n"),
        """const jumped = enter("step", "3");
        press("ArrowDown");
        const again = enter("step", "3"), refused = [enter("step", "6"), $("status").textContent];
        $("pe").focus(), $("pe").value = "n0c0b0m0p2", $("pe").onchange(), press("ArrowUp");
        const afterPe = heading();
        $("hex").focus(), $("hex").click(), press("ArrowUp");
        const afterBits = heading();
        press("Backspace");
        return [jumped, again, refused, afterPe, afterBits, heading(),
          [enter("line", "2"), $("status").textContent]];""",
    )
    assert jumped == again == "line 4, step 2"
    assert refused == [jumped, "There is no step 6 here: the trace has steps 0 to 5"]
    assert after_pe == "line 3, step 1, cycle 3, ALU n0c0b0m0p2"
    assert after_bits == "line 3, step 1, cycle 2, ALU n0c0b0m0p2"
    assert back == "line 5, step 5, cycle 0, ALU n0c0b0m0p0"
    assert (skipped[0][:7], skipped[1][:22]) == ("line 3,", "Nothing runs on line 2")


def test_the_links_of_an_mv_are_in_view_and_scrolling_cuts_no_number(browse):
    source, testcase = example("dram")
    tops, hidden, cut = browse(
        vsm.trace(source, testcase, pes="n0c0m0p0"),
        """enter("line", "26");
        const tops = madeFrom().map(each => each.getBoundingClientRect().bottom / innerHeight);
        let hidden = 0, cut = 0;
        for (let x = 0; x < 300; x += 107) {
          $("timeline").scrollLeft = x, $("timeline").onscroll();
          const left = all("#head .fixed")[0].getBoundingClientRect().right;
          for (const lane of all(".value > *")) {
            const box = lane.getBoundingClientRect();
            const crosses = edge => box.left < edge - 1 && box.right > edge + 1;
            if ([left, $("timeline").clientWidth].some(crosses))
              getComputedStyle(lane).visibility === "visible" ? cut++ : hidden++;
          }
        }
        return [tops, hidden, cut];""",
    )
    assert len(tops) > 8
    assert (max(tops) < 1, hidden > 0, cut) == (True, True, 0)
