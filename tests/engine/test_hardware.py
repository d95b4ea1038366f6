"""The hardware mode: each MV takes effect as late as its waits allow."""

import copy
import pickle
import random
import re

import numpy as np
import pytest

import vsm

# Long word 0 of each memory holds its own number, so the result tells where a value came from.
DRAM, PDM, L2BM, L1BM = 1, 2, 3, 4
START = {"DRAM": DRAM, "PDM": PDM, "L2BM": L2BM, "L1BM": L1BM}
LOAD, STORE = "mvb2/n64i01 $d0 $lc0", "mvp/n64i02 $lc0@.0 $p0"
DOWN, UP = "l2bmb $lc0 $lb0", "l2bm@0 $lb0 $lc0 | nop/2"
WAIT_LOAD, WAIT_STORE = "nop; wait i01", "nop; wait i02"


def text(source):
    return source.replace(" | ", "\n")


def fresh(hardware=True):
    machine = vsm.Machine(hardware=hardware)
    for memory, number in START.items():
        machine.set(memory, 0, [number], dtype="Long")
    return machine


def first(machine, memory, address=0):
    return machine.get(memory, address, at="n0c0b0", dtype="Long").item()


@pytest.mark.parametrize(
    ("source", "memory", "at_once", "late"),
    [
        (f"{LOAD} | {WAIT_LOAD} | {DOWN}", "L1BM", DRAM, DRAM),
        (f"{LOAD} | {DOWN}; wait i01", "L1BM", DRAM, DRAM),
        # A consumer comes before its MV has finished.
        (f"{LOAD} | nop/500 | {DOWN} | {WAIT_LOAD}", "L1BM", DRAM, L2BM),
        (f"{LOAD} | {STORE} | {WAIT_LOAD} | {WAIT_STORE}", "PDM", DRAM, L2BM),
        (f"{LOAD} | {STORE} | {WAIT_STORE} | {WAIT_LOAD}", "PDM", DRAM, L2BM),
        (f"{LOAD} | {WAIT_LOAD} | {STORE} | {WAIT_STORE}", "PDM", DRAM, DRAM),
        # The source is overwritten.
        (f"{STORE} | {UP} | {WAIT_STORE}", "PDM", L2BM, L1BM),
        (f"{STORE} | {LOAD} | {WAIT_STORE} | {WAIT_LOAD}", "PDM", L2BM, DRAM),
        (f"{STORE} | d set $lc0 1 l9 | {WAIT_STORE}", "PDM", L2BM, 9),
        # The destination is.
        (f"{LOAD} | {UP} | {WAIT_LOAD}", "L2BM", L1BM, DRAM),
        (f"{LOAD} | mvb/n64i02 $p0@0 $lc0 | {WAIT_LOAD} | {WAIT_STORE}", "L2BM", PDM, DRAM),
        # A wait covers the earlier MVs of its batch, but they keep no order within it.
        (f"mvb2/n64 $d0 $lc0 | mvb2/n64i01 $d0 $lc64 | {WAIT_LOAD}", "L2BM", DRAM, DRAM),
        (f"mvb2/n128 $d0 $lc0 | mvb2/n64i01 $d0 $lc128 | {WAIT_LOAD}", "L2BM", DRAM, L2BM),
        (f"mvb/n64 $d0 $lc0 | mvb2/n64i01 $d0 $lc64 | {WAIT_LOAD}", "L2BM", DRAM, L2BM),
        (f"mvb2/n64i01 $d0 $lc64 | mvb2/n64 $d0 $lc0 | {WAIT_LOAD}", "L2BM", DRAM, L2BM),
        (f"mvb2/n64 $d0 $lc0 | mvb2/n64i01 $d64 $lc0 | {WAIT_LOAD}", "L2BM", 0, DRAM),
        # An MV that does not depend on the first is not hurried by its wait.
        (f"mvb/n64i02 $p0@0 $lc64 | {LOAD} | {WAIT_STORE} | {DOWN}", "L1BM", DRAM, L2BM),
        # The DAR is read late too. Entry 0 comes to point at zeros.
        (
            f"mvb2/n64i01 $di0 $lc0 | d set $lc64 1 s9_9 | l2bmdars $lc64@.0 $dar0; l2bmdarw"
            f" | {WAIT_LOAD}",
            "L2BM",
            DRAM,
            0,
        ),
        (f"{STORE} | e 0 0 i00 i02 0 0 1", "PDM", L2BM, L2BM),
        (STORE, "PDM", L2BM, PDM),
    ],
)
def test_what_a_race_gives(each_engine, source, memory, at_once, late):
    for hardware, expected in (False, at_once), (True, late):
        machine = fresh(hardware)
        machine.run(text(source))
        assert first(machine, memory) == expected


def test_lines_of_the_host_and_the_dump_see_stale_data():
    look = "e 0 0 i00 i00 0 0 1 | d get $lc0n0c0 1"
    result = fresh().run(text(f"{STORE} | mvb2/n64i01 $d0 $lc64 | {look} | {WAIT_STORE} | {look}"))
    assert [int(line[-16:], 16) for line in result.dump[::2]] == [PDM, L2BM]
    assert result.in_flight == 1
    assert "1 MV still in flight" in str(result)


def test_an_mv_stays_in_flight_until_a_later_run_or_the_host_waits():
    machine = fresh()
    machine.run(text(f"{LOAD} | mvp/n64 $lc64@.1 $p64 | mvp/n64i02 $d0@0 $p0@0"))
    assert repr(machine) == "<Machine after 0 steps, 3 MVs in flight>"
    assert machine.receive(1, "Long").item() == PDM
    with pytest.raises(ValueError, match="multiple of 8"):
        machine.receive(1, "Long", offset=4, tag=2)
    assert first(machine, "PDM") == PDM
    assert machine.receive(1, "Long", tag=2).item() == DRAM
    machine.run("nop")
    assert first(machine, "L2BM") == L2BM
    assert machine.run(WAIT_LOAD).in_flight == 1
    assert first(machine, "L2BM") == DRAM


def test_a_hook_may_receive_in_the_middle_of_a_run():
    seen = []

    def hook(machine, event):
        if event.line == 3:
            seen.append(machine.receive(1, "Long", tag=2).item())
        seen.append(first(machine, "L2BM", 64))

    fresh().run(text(f"{STORE} | mvb2/n64i01 $d0 $lc64 | nop | nop | {WAIT_LOAD}"), hook=hook)
    assert seen == [L2BM, 0, 0, DRAM]


def test_of_two_mvs_with_one_tag_the_first_ends_the_wait():
    machine = fresh()
    result = machine.run(text(f"mvb2/n64i01 $d0 $lc64 | {LOAD} | {WAIT_LOAD} | {DOWN}"))
    assert (first(machine, "L2BM", 64), first(machine, "L1BM")) == (DRAM, L2BM)
    assert [(each.code, each.line) for each in result.diagnostics] == [("W11", 3)]
    with pytest.raises(vsm.RunError, match="R3"):  # as without the mode
        machine.run(text(f"{LOAD} | {WAIT_LOAD}"))


def test_only_so_many_mvs_are_in_flight():
    others = "mvp/n64 $d0@1 $p0@1\n"
    for count, expected in (255, L2BM), (256, DRAM):
        machine = fresh()
        assert machine.run(f"{LOAD}\n{others * count}{DOWN}").in_flight == 256
        assert first(machine, "L1BM") == expected


def test_steps_snapshots_and_copies_keep_the_mvs_in_flight():
    machine = fresh()
    machine.load(text(f"mvb2/n64 $d0 $lc0 | mvb2/n64i01 $d0 $lc64 | nop | {WAIT_LOAD}"))
    assert [machine.step().line for _ in range(3)] == [1, 2, 3]
    snapshot = machine.snapshot()
    for each in copy.deepcopy(machine), machine, machine:
        assert first(each, "L2BM") == L2BM
        assert (each.step().line, first(each, "L2BM"), each.step()) == (4, DRAM, None)
        each.restore(snapshot)
    plain = vsm.Machine()
    plain.restore(snapshot)
    assert (first(plain, "L2BM"), plain.step().line) == (DRAM, 4)


def test_a_pickled_mv_still_belongs_to_its_batch():
    machine = fresh()
    machine.run("mvb2/n64 $d0 $lc0")
    twin = pickle.loads(pickle.dumps(machine))
    twin.run(text(f"mvb2/n64i01 $d0 $lc64 | {WAIT_LOAD}"))
    assert (first(machine, "L2BM"), first(twin, "L2BM")) == (L2BM, DRAM)


def test_the_mvs_of_a_program_that_is_given_up_cannot_spoil_the_next():
    machine = fresh()
    machine.load(text(f"mvb2/n64 $d0 $lc0 | mvb2/n64i01 $d0 $lc64 | {WAIT_LOAD}"))
    machine.step()
    machine.run(text(f"mvb2/n64i01 $d64 $lc0 | {WAIT_LOAD}"))
    assert first(machine, "L2BM") == 0


def double_buffered(blocks):
    """Copies blocks from DRAM to PDM by way of L1BM, with two buffers on each way."""
    yield "mvb2/n64i01 $d0 $lc0"
    for k in range(blocks):
        down, up = 64 * (k % 2), 128 + 64 * (k % 2)
        yield WAIT_LOAD
        if k + 1 < blocks:
            yield f"mvb2/n64i01 $d{64 * (k + 1)} $lc{64 - down}"
        yield from (f"l2bmb $lc{down} $lb0", "nop/3")
        if k >= 2:
            yield f"nop; wait i0{2 + k % 2}"
        yield from (f"l2bm@0 $lb0 $lc{up}", "nop/2")
        yield f"mvp/n64i0{2 + k % 2} $lc{up}@.0 $p{64 * k}"
    yield f"nop; wait i0{2 + (blocks - 1) % 2}"


def test_each_wait_of_a_pipeline_is_seen_to_be_needed():
    lines, data = list(double_buffered(6)), np.arange(1, 1 + 6 * 64)
    waits = [k for k, line in enumerate(lines) if "wait" in line]
    for struck in None, *waits:
        machine = vsm.Machine(hardware=True)
        machine.set("DRAM", 0, data)
        machine.run("\n".join("nop" if k == struck else line for k, line in enumerate(lines)))
        assert np.array_equal(machine.receive(len(data), "Long"), data) == (struck is None)


FORMS = (
    *("mvp $d@G $lc@G.L", "mvp $lc@G.L $d@G", "mvp $d $lc@.L", "mvp $lc@.L $p", "mvp $p@G $p@G"),
    *("mvp $p@G $d@G", "mvb $d $lc", "mvb2 $d $lc", "mvb4 $d $lc", "mvrliadd $lc $d"),
    *("mvd $p@G $lc", "mvd $d $p@G", "mvb2 $di $lc"),
)
STEPS = ("l2bmb $lc $lb0", "l2bm@0 $lb0 $lc", "l2bmd $lb0 $lc", "l2bmdars $lc@.0 $dar0; l2bmdarw")
SPAN, TABLE = 2048, 4096  # the addresses in use; where `$di` reads, which nothing writes


def random_lines(rng):
    """Few forms, so that there are batches. Each tag is used once, and waited for later."""
    forms, lines, tags = rng.sample(FORMS, 3), [], []
    fill = {"G": lambda: rng.choice("01"), "L": lambda: rng.choice("01"), "i": lambda: "i0"}

    def filled(form):
        form = re.sub(r"\$(lc|p|d)\b", lambda m: f"{m[0]}{64 * rng.randrange(12)}", form)
        return re.sub(r"[GL]|(?<=\$d)i", lambda m: fill[m[0]](), form)

    for tag in range(1, 25):
        if (kind := rng.random()) < 0.5:
            tags += [tag] * (rng.random() < 0.6)
            options = f"/n{rng.choice([64, 64, 128])}" + f"i{tag:02x}" * (tag in tags)
            options += rng.choice(["", "", "", "p1"])
            lines.append(filled(rng.choice(forms)).replace(" ", f"{options} ", 1))
        elif kind < 0.75 and tags:
            lines.append(f"nop; wait i{tags.pop(rng.randrange(len(tags))):02x}")
        else:
            lines += filled(rng.choice(STEPS)), "nop/3"
    return lines + [f"nop; wait i{tag:02x}" for tag in tags]


def first_race(lines):
    found = vsm.check("\n".join(lines), hardware=True)
    assert all(each.severity == "warning" for each in found), found
    return next((each.line - 1 for each in found if each.code in ("W2", "W3", "W8")), None)


def outcome(lines, hardware):
    machine, rng = vsm.Machine(hardware=hardware), np.random.default_rng(0)
    shapes = {"DRAM": (4,), "PDM": (4,), "L2BM": (4, 2), "L1BM": (4, 2, 8)}
    for memory, shape in shapes.items():
        machine.set(memory, 0, rng.integers(1 << 62, size=(*shape, SPAN)))
    machine.set("DRAM", TABLE, rng.integers(1 << 62, size=(4, 128)))
    machine.set("DAR", 0, [TABLE // 16], dtype="UInt")
    machine.run("\n".join(lines))
    return [machine.get(memory, 0, SPAN, dtype="Long").tobytes() for memory in shapes]


def test_a_random_program_without_warnings_gives_the_same_both_ways():
    differing = kept = 0
    for seed in range(30):
        lines = random_lines(random.Random(seed))
        differing += outcome(lines, True) != outcome(lines, False)
        while (index := first_race(lines)) is not None:  # the line goes, with any wait for it
            tag = re.search(r"\d(i\w\w)", lines.pop(index))
            lines = [line for line in lines if not (tag and line.endswith(f"wait {tag[1]}"))]
        kept += sum(line.startswith("mv") for line in lines)
        assert outcome(lines, True) == outcome(lines, False), "\n".join(lines)
    assert differing > 25, "the races do not show"
    assert kept > 100, "too little is left to compare"
