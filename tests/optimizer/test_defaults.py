"""What the commands keep unless they are told otherwise: tags, safety on a board, and memory."""

import random
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import vsm
from tests.optimizer import plain
from tests.optimizer.test_optimize import RACES, code

ACCUMULATE = (Path(__file__).parents[2] / "programs/host/accumulate.vsm").read_text()
COMMANDS = {
    "optimize": partial(vsm.optimize, effort=0),
    "optimize --keep": partial(vsm.optimize, effort=0, keep=["LM0", "nothing"]),
    "optimize --hardware": partial(vsm.optimize, effort=0, hardware=True),
    "schedule": vsm.schedule,
    "schedule --hardware": partial(vsm.schedule, hardware=True),
}
each_command = pytest.mark.parametrize("shorten", COMMANDS.values(), ids=COMMANDS)


def races(source):
    return RACES & {each.code for each in vsm.check(source, hardware=True)}


def tagged(source, tag):
    return [line for line in code(source) if re.match(rf"mv\S*i{tag:02x}", line)]


@each_command
def test_the_host_loop_still_works(shorten):
    result, machine = shorten(ACCUMULATE), vsm.Machine()
    batches = np.random.default_rng(0).integers(-99, 100, (2, 8192))
    for batch, total in zip(batches, np.cumsum(batches**2, axis=0), strict=True):
        machine.send(batch, tag=0x10, dtype="Float")
        machine.run(result)
        assert np.array_equal(machine.receive(8192, "Float", offset=32768, tag=2), total)
    assert not races(result)


@each_command
def test_no_other_mv_gets_a_tag_that_the_host_counts(shorten):
    source = "mvp/n64i05 $d0@0 $lc0@0.0\nnop; wait i05\nmvp/n64i01 $lc0@0.0 $p0@0\nnop; wait i01"
    assert tagged(shorten(source), 1) == ["mvp/n64i01 $lc0@0.0 $p0@0"]


@each_command
def test_a_tag_still_vouches_for_the_mvs_that_were_awaited_before_it(shorten):
    source = "mvp/n4096i03 $d0@0 $p0@0\nnop; wait i03\nmvp/n64i02 $lc0@0.0 $p4096@0\nnop; wait i02"
    assert code(shorten(source)) == code(source)


def test_a_new_wait_comes_before_the_tag_that_the_host_sees():
    source = "mvp/n4096 $d0@0 $p0@0\nmvp/n64i02 $lc0@0.0 $p4096@0"
    assert code(vsm.optimize(source, hardware=True)) == [
        "mvp/n4096i01 $d0@0 $p0@0",
        "nop; wait i01",
        "mvp/n64i02 $lc0@0.0 $p4096@0",
    ]


def test_a_late_wait_for_a_visible_tag_moves_up_to_the_race():
    source = "mvb/n64i07 $p0@0 $lc0\nl2bmb $lc0 $lb0\nzero $lr0\nzero $ls0; wait i07"
    result = vsm.optimize(source, hardware=True)
    assert (len(tagged(result, 7)), result.count("wait"), races(result)) == (1, 1, set())


def test_what_the_host_sends_again_is_loaded_again():
    load = "nop; wait i10\nmvb/n64 $p0@0 $lc0\nl2bmb $lc0 $lb0\nl1bmm $lb0 $ln{}v\n"
    assert vsm.optimize(load.format(0) + load.format(8), keep="LM1").count("mvb") == 2


def test_what_the_host_may_read_between_two_writes_is_written():
    store = "mvp/n64 $d{}@0 $p0@0\nmvp/n64i02 $d512@0 $p64@0\nnop; wait i02\nnop; wait i10\n"
    assert vsm.optimize(store.format(0) + store.format(64)).count("$p0@0") == 2


@each_command
@pytest.mark.parametrize("seed", range(3))
def test_a_program_that_is_safe_on_a_board_stays_safe(shorten, seed):
    lines = plain.program(random.Random(seed), 30)[0].splitlines()
    waited = (
        re.sub(r"^(mv\S+)(.*)", rf"\1i0{1 + k % 3}\2\nnop; wait i0{1 + k % 3}", x)
        for k, x in enumerate(lines)
    )
    source = vsm.schedule("\n".join(waited), nops_only=True)
    assert "wait" in source and not races(source)
    assert not races(shorten(source))


def test_a_testcase_makes_the_score_the_goal():
    tensor = vsm.Tensor("((4:1, 2_W:1))@LM1", np.arange(8, dtype=np.int32))
    source = "mvb/n64i01 $d0 $lc0\nnop; wait i01\nl2bmb $lc0 $lb0\nl1bmm $lb0 $ln0v"
    assert "wait" in vsm.optimize(source, keep="$ln0v")
    assert "wait" not in vsm.optimize(source, testcase=vsm.Testcase.from_arrays([], [tensor]))


def test_every_memory_is_kept():
    """Each of these would gain from a scratch place in a memory that it does not name."""
    result = vsm.optimize("linc $lm0v $ln0v\nldec $lm8v $lm8v\nladd $ln0v $lm8v $ln0v")
    assert not re.search(r"\$l*[rst]", result)
    result = vsm.optimize(
        "dmwrite $lm0v $lx0\ndmread $lx0 $ln0v\ndmwrite $lm8v $lx0\ndmread $lx0 $ln8v"
    )
    assert "$ly" not in result


def test_the_first_comment_lists_what_named_values_take():
    result = vsm.optimize(
        "# sum\nlinc $lm0v %a\nldec $lm8v %b\nlinc $lm16v %c\nfvfma %a %b %c $ln0v"
    )
    first, second, *_ = result.splitlines()
    assert second == "# sum"
    taken = first.removeprefix("# Named values overwrite ").split(", ")
    before, after = vsm.Machine(dirty=True), vsm.Machine(dirty=True)
    after.run(result)
    changed = set()
    for memory, letter in ("GRF0", "r"), ("GRF1", "s"), ("LM0", "m"):
        old, new = (x.get(memory, 0, 512, at="n0c0b0m0p0", dtype="Int") for x in (before, after))
        changed |= {(letter, k) for k in np.flatnonzero(old != new).tolist()}
    parts = (re.fullmatch(r"\$(\w)(\d+):(\d+)", each) for each in taken if each != "T")
    assert changed == {(x[1], int(x[2]) + k) for x in parts for k in range(int(x[3]))} != set()


@pytest.mark.parametrize("keep", ["LM0", "$ln8v", "$ln0:0", "$d0:64"])
def test_a_place_to_keep_that_nothing_writes_is_an_error(keep):
    with pytest.raises(vsm.InputError, match="X7"):
        vsm.optimize("linc $lm0v $ln0v", keep=keep)


def test_the_testcase_of_another_program_leaves_the_file_alone(cli, tmp_path):
    tensor = vsm.Tensor("((4:1, 2_W:1))@LM1", np.arange(8, dtype=np.int32))
    (tmp_path / "t.vsm").write_text(vsm.Testcase.from_arrays([], [tensor]).text)
    (tmp_path / "a.vsm").write_text("linc $lm0v $lr0v\n")
    done = cli("optimize", "a.vsm", "--testcase", "t.vsm", "-o", "a.vsm")
    assert done.returncode == 2 and "X7" in done.stderr
    assert (tmp_path / "a.vsm").read_text() == "linc $lm0v $lr0v\n"
