"""`vsm lsp` as an editor meets it."""

import subprocess
import sys
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcInternalError

import vsm
from tests.lsp.editor import CODECS, Editor

PROGRAMS = Path(__file__).parents[2] / "programs"
HAZARD = "linc $lm0v $lr0\nlinc $lr0 $ls0\n"
# Python's `splitlines` would also end a line at U+2028 and at the form feed.
COMMENT = "# 行列 😀 é \u2028\f end"
LOOSE = f"linc $lm0v $lr0v {COMMENT}\nnop/9\nfvpassa $ln0v $ls0v\n"
HINT = types.DiagnosticSeverity.Hint


@pytest.fixture(scope="module")
def editors():
    """One for each encoding. That for UTF-16 declares only `applyEdit`, and asks for --hardware."""
    started = {name: Editor(name) for name in ("utf-8", "utf-32")}
    started["utf-16"] = Editor("utf-16", "--hardware", "--stdio", modern=False)
    yield started
    # Leaving is quiet, even in the middle of an action.
    started["utf-8"].progress.clear()
    started["utf-8"].open(LOOSE).command("vsm.schedule")
    started["utf-8"].until(lambda: started["utf-8"].progress)
    assert [each.quit() for each in started.values()] == [(0, "")] * 3


@pytest.fixture
def editor(editors):
    return editors["utf-8"]


@pytest.fixture(params=list(CODECS))
def any_editor(editors, request):
    found = editors[request.param]
    for seen in found.messages, found.edits, found.progress:
        seen.clear()
    return found


def errors(buffer):
    return [
        each for each in buffer.diagnostics() if each.severity == types.DiagnosticSeverity.Error
    ]


@pytest.mark.parametrize(
    ("title", "mended"),
    [
        ("Read `$aluf` instead, which needs no wait", "\tfvpassa $aluf $ls0"),
        ("Insert 2 nops before line 3", "\tnop/2\n\tfvpassa $lr0 $ls0"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_hazard_is_seen_fixed_and_gone(any_editor, newline, title, mended):
    start = f"\ufefflinc $mabid $lr0 {COMMENT}\n{COMMENT}\n"
    buffer = any_editor.open(f"{start}\tfvpassa $lr0 $ls0\n".replace("\n", newline))
    read, write = buffer.diagnostics()
    assert (read.code, read.range.start.line, buffer.at(read.range)) == ("H10", 2, "$lr0")
    assert (write.severity, write.range.start.line, buffer.at(write.range)) == (HINT, 0, "$lr0")
    assert read.related_information[0].location.range == write.range
    assert buffer.actions(write.range).keys() == buffer.actions(read.range).keys()
    buffer.take(buffer.actions(read.range)[title])
    assert buffer.text == f"{start}{mended}\n".replace("\n", newline)
    assert buffer.diagnostics() == []


def test_columns_after_wide_characters(any_editor):
    buffer = any_editor.open(f"linc 😀 $lr0v {COMMENT}\nd getf $r0 1 # 期待 😀 expected: [1]")
    assert [buffer.at(each.range) for each in buffer.diagnostics()] == ["😀"]
    assert "GRF0" in buffer.hover("$lr0v") and buffer.hover("$lr0v ") is None
    assert buffer.at(buffer.complete("😀 $l")["$lr"].text_edit.range) == "$l"
    assert [each.text for each in buffer.painted(buffer.tokens().data)][:3] == [
        "linc",
        "$lr0v",
        COMMENT,
    ]
    buffer.replace(buffer.text.replace("😀", "$mabid", 1))
    assert [buffer.at(each.range) for each in buffer.diagnostics()] == ["# 期待 😀 expected: [1]"]
    assert buffer.hints()[0].position == buffer.after(COMMENT)


@pytest.mark.parametrize(
    ("wrong", "spelling", "right"),
    [
        ("fvfam $lr0 $ls0 $t $ln0", "`fvfma`", "fvfma $lr0 $ls0 $t $ln0"),
        ("inc/1000 $lr0 $ls0 # x", "`linc`", "linc/1000 $lr0 $ls0 # x"),
        ("fadd $lr0 $ls0 $t", "`fvadd`", "fvadd $lr0 $ls0 $t"),
        ("linc lr0v $ls0", "`$lr0v`", "linc $lr0v $ls0"),
        ("linc $alu $ls0", "`$aluf`", "linc $aluf $ls0"),
        ("  LINC $LR0 $ls0 # X", "`linc $lr0 $ls0`", "  linc $lr0 $ls0 # X"),
        ("nop 3", "`nop/3`", "nop/3"),
        ("linc\u3000$lr0\u3000$ls0", "a plain space", "linc $lr0\u3000$ls0"),
        ("linc ＄lr0 $ls0", "`$`", "linc $lr0 $ls0"),
    ],
)
def test_a_misspelling_is_mended(editor, wrong, spelling, right):
    buffer = editor.open(wrong)
    buffer.take(buffer.actions(errors(buffer)[0].range)[f"Write {spelling}"])
    assert buffer.text == right


@pytest.mark.parametrize("wrong", ["iadd $lr0 5 $ls0", "linc $imr1 $ls0", "fsub $lr0 $ls0 $t"])
def test_an_example_in_the_help_is_no_fix(editor, wrong):
    buffer = editor.open(wrong)
    assert buffer.actions(errors(buffer)[0].range, [types.CodeActionKind.QuickFix]) == {}


def test_only_the_last_of_a_burst_of_edits_counts(editor):
    buffer = editor.open("")
    for length in range(len(HAZARD)):
        buffer.replace(HAZARD[:length])
    assert [each.code for each in errors(buffer)] == ["H10"]
    buffer.close()
    editor.until(lambda: not editor.published[buffer.uri].diagnostics)
    assert buffer.hover("linc") is None and buffer.complete("linc ") == {}


def test_hardware_warnings_are_asked_for(editors):
    text = "mvp/n64i01 $d0 $lc0@.0\nl2bmb $lc0 $lb0"
    codes = [each.code for each in vsm.check(text, hardware=True)]
    seen = editors["utf-16"].open(text).diagnostics()
    assert codes and [each.code for each in seen if each.severity != HINT] == codes
    assert editors["utf-8"].open(text).diagnostics() == []


@pytest.mark.parametrize(
    ("text", "piece", "said"),
    [
        ("nop/3\nfvfma $lr0 $ls0 $t $ln0", "fvfma", ["Step 3, cycles 12 to 15", "32-bit floats"]),
        ("linc $lm8v4 $lr0", "$lm8v4", ["Reads LM0", "cycle 0: 8 to 9", "cycle 3: 20 to 21"]),
        ("linc $lm0 $r[4,2,0,9]/0101", "0101", ["cycle 2: none: masked", "cycle 3: 9"]),
        ("maskr 24\nlinc $lm0 $lr0v", "$lr0v", ["cycle 0: 0 to 1", "cycle 1: none: masked"]),
        ("linc $t $lmb\nnop/2\nlinc $lmt0 $t", "$lmt0", ["plus T, plus the base register"]),
        ("l1bmd $lb64 $lr0v", "$lb64", ["Reads L1BM, long words", "cycle 1: 128 to 191"]),
        ("mvp/n128 $d64 $lc0@.0", "$d64", ["Reads DRAM, long words 64 to 191"]),
        ('imm f"1.5" $lr0', '"1.5"', ["3fc00000"]),
        ("d getf $lm0n0c0b0m0p0 1", "getf", ["Prints COUNT units"]),
        ("d getf $ln8n0c0b0m0p0 1", "p0", ["Local memory 1"]),
        ("fvfma $lr0 $ls", "fvfma", ["Syntax"]),
        (HAZARD, "linc $lr0", ["`H10`"]),
    ],
)
def test_hover(editor, text, piece, said):
    shown = editor.open(text).hover(piece)
    assert [each for each in said if each not in shown] == []


def test_hover_is_silent_on_comments_and_data(editor):
    buffer = editor.open("c 0 0 i01 i00 0 0 1 000000000000000f # linc")
    assert buffer.hover("# linc") is None and buffer.hover("i01") is None
    assert "L2BM" not in buffer.hover("c")


def test_completion(editor):
    buffer = editor.open("m\nlinc $l; m\nfvadd -$m $t $lr0/$ # l\nlinc %one %two\nlinc %t")
    assert {"mvp", "msl", "mask"} <= buffer.complete("m").keys()
    assert {"mvp", "msl", "mask"} & buffer.complete("; m").keys() == {"msl"}
    assert buffer.complete("linc $l")["$llm"].detail == "LM0"
    assert buffer.at(buffer.complete("-$m")["$mauf"].text_edit.range) == "$m"
    assert list(buffer.complete("/$")) == ["$imr", "$llimr"]
    assert list(buffer.complete("\nlinc %t")) == ["%one", "%two"]
    assert buffer.complete("# l") == {}
    item = editor.ask(types.COMPLETION_ITEM_RESOLVE, buffer.complete("m")["msl"])
    assert "```vsm" in item.documentation.value


def test_colours_follow_edits_and_ranges(editor):
    buffer = editor.open("linc $lr0 $ls0\n\nlinc $lm0 $ln0 $t\nnop\n")
    first = buffer.tokens()
    memories = [each for each in buffer.painted(first.data) if each.text[0] == "$"]
    assert [each.modifier for each in memories] == ["grf0", "grf1", "lm0", "lm1", "t"]
    assert len({each.type for each in memories}) == 5
    buffer.replace(buffer.text.replace("\n\n", "\nzero $t\n\n"))
    params = types.SemanticTokensDeltaParams(buffer.id, first.result_id)
    (edit,) = editor.ask(types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL_DELTA, params).edits
    data = list(first.data)
    data[edit.start : edit.start + edit.delete_count] = edit.data
    assert data == list(buffer.tokens().data) and len(edit.data) == 10
    params = types.SemanticTokensRangeParams(buffer.id, types.Range(*[buffer.after("nop")] * 2))
    last = editor.ask(types.TEXT_DOCUMENT_SEMANTIC_TOKENS_RANGE, params)
    assert [each.text for each in buffer.painted(last.data)] == ["nop"]


def test_the_score(editor):
    buffer = editor.open("nop/3\nmvnop\nd getf $r0 1\n")
    assert [each.label for each in buffer.hints()] == ["score 4: 3 steps, 1 MV"]
    buffer.replace(HAZARD)
    assert buffer.hints()[0].label == editor.scores[buffer.uri] == "score 2 (rejected)"


@pytest.mark.parametrize("any_editor", ["utf-8", "utf-16"], indirect=True)
def test_schedule(any_editor):
    buffer = any_editor.open(LOOSE.replace("\n", "\r\n"))
    start = types.Range(*[types.Position(0, 0)] * 2)
    assert "Schedule: reorder and pack the file" in buffer.actions(start)
    buffer.command("vsm.schedule")
    any_editor.until(lambda: any_editor.messages)
    buffer.apply(*any_editor.edits)
    assert buffer.text == vsm.schedule(LOOSE).replace("\n", "\r\n")
    assert any_editor.messages == ["vsm: score 11 -> 1"]
    assert any_editor.progress == ["begin", "end"] * (any_editor.encoding == "utf-8")


@pytest.mark.parametrize("any_editor", ["utf-8"], indirect=True)
def test_the_scheduler_warns_of_a_gap_that_it_shortens(any_editor):
    any_editor.open("mvp/n64 $p0@0 $lc0@0.0\nnop/24\nl2bmb $lc0 $lb0\n").command("vsm.schedule")
    any_editor.until(lambda: "vsm: score 26 -> 2" in any_editor.messages)
    assert any_editor.messages[0].startswith("vsm: warning[W13]: only a gap covers")


@pytest.mark.parametrize("any_editor", ["utf-32"], indirect=True)
def test_an_edit_stops_the_scheduler_and_is_checked_meanwhile(any_editor):
    buffer = any_editor.open(LOOSE)
    buffer.command("vsm.schedule")
    any_editor.until(lambda: any_editor.progress)
    buffer.replace(HAZARD + "bad")
    assert [each.code for each in errors(buffer)] == ["H10", "S1"]
    buffer.command("vsm.setNops")
    any_editor.until(lambda: len(any_editor.messages) == 2)
    stopped, refused = any_editor.messages
    assert "has changed" in stopped and "unknown opcode `bad`" in refused
    assert any_editor.edits == [] and sorted(any_editor.progress) == ["begin"] * 2 + ["end"] * 2


def refuse(*_):
    raise JsonRpcInternalError("read-only")


@pytest.mark.parametrize("any_editor", ["utf-8"], indirect=True)
@pytest.mark.parametrize(
    "answer", [refuse, lambda _: types.ApplyWorkspaceEditResult(False, "read-only")]
)
def test_a_refused_edit_is_no_success(any_editor, monkeypatch, answer):
    monkeypatch.setattr(any_editor, "on_edit", answer)
    buffer = any_editor.open(HAZARD)
    buffer.command("vsm.setNops")
    any_editor.until(lambda: any_editor.messages)
    buffer.hints()  # whatever else the server had to say has come by now
    assert any_editor.messages == ["vsm: the editor did not change the file: read-only"]


@pytest.mark.parametrize("any_editor", ["utf-8"], indirect=True)
def test_a_rewrite_needs_no_token_and_its_own_edit_does_not_stop_it(any_editor, monkeypatch):
    buffer = any_editor.open(LOOSE)
    applied = types.ApplyWorkspaceEditResult(True)
    monkeypatch.setattr(any_editor, "on_token", refuse)
    monkeypatch.setattr(any_editor, "on_edit", lambda edit: buffer.apply(edit) or applied)
    buffer.command("vsm.schedule")
    any_editor.until(lambda: any_editor.messages)
    assert (any_editor.messages, any_editor.progress) == (["vsm: score 11 -> 1"], [])
    assert "nop" not in buffer.text


@pytest.mark.parametrize("any_editor", ["utf-16"], indirect=True)
def test_a_plain_client_gets_plain_text_and_commands(any_editor, editor):
    assert any_editor.offers.code_action_provider is True
    assert list(editor.offers.code_action_provider.code_action_kinds) == ["quickfix", "source"]
    buffer = any_editor.open(HAZARD)
    hover = any_editor.ask(
        types.TEXT_DOCUMENT_HOVER, types.HoverParams(buffer.id, types.Position(0, 0))
    )
    item = any_editor.ask(types.COMPLETION_ITEM_RESOLVE, buffer.complete("l")["linc"])
    for content in hover.contents, item.documentation:
        assert content.kind == "plaintext" and "- Syntax: " in content.value
        assert [mark for mark in ("```", "**", "---", "\\") if mark in content.value] == []
    actions = buffer.actions(errors(buffer)[0].range)
    assert set(map(type, actions.values())) == {types.Command}
    buffer.replace("nop\n" + HAZARD)
    buffer.take(actions["Insert 2 nops before line 2"])
    assert any_editor.messages == ["vsm: not fixed, since the file has changed"]
    assert buffer.text == "nop\n" + HAZARD


def test_a_client_that_takes_no_edits_is_sent_none():
    editor = Editor("utf-16", modern=False, applies_edits=False)
    buffer = editor.open(HAZARD)
    offered = buffer.actions(errors(buffer)[0].range)
    buffer.command("vsm.setNops")
    editor.until(lambda: editor.messages)
    assert editor.quit() == (0, "")
    assert (offered, editor.edits) == ({}, []) and "did not change the file" in editor.messages[0]


def test_named_values_get_the_errors_of_the_optimizer(editor):
    text = "iinc $lm0v %a\niadd %a %a $ln0v\nlinc $ln0v %b\n"
    buffer = editor.open(text)
    assert buffer.diagnostics() == []
    assert buffer.hints()[0].label == "score 3 before `vsm optimize`"
    assert "GRF0" not in buffer.hover("%a") and "cycle 3: 6 to 7" in buffer.hover("$ln0v")
    assert "written by line 1 and read by line 2" in buffer.hover("%a")
    assert buffer.actions(types.Range(*[buffer.after("%a")] * 2)) == {}
    assert [each.text for each in buffer.painted(buffer.tokens().data) if "named" in each] == [
        *["%a"] * 3,
        "%b",
    ]
    buffer.replace(text + "linc %c $t")
    assert [(each.code, buffer.at(each.range)) for each in errors(buffer)] == [("X4", "%c")]
    buffer.replace(text + "inc %b $t")
    buffer.take(buffer.actions(errors(buffer)[0].range)["Write `linc`"])
    assert buffer.diagnostics() == []


def test_a_testcase_is_checked_as_one(editor):
    text = (PROGRAMS / "add" / "testcase.vsm").read_text(encoding="utf-8")
    buffer = editor.open(text)
    assert buffer.diagnostics() == [] and not buffer.hints()
    buffer.replace(text.replace("values=[70.0", "values=[71.0"))
    (found,) = buffer.diagnostics()
    assert (found.code, found.range.start.line) == ("W7", 1)
    assert buffer.actions(found.range) == {} and "LM0" in buffer.hover("$lm0p0")
    buffer.replace(text.partition("d getd")[0])
    assert [each.code for each in errors(buffer)] == ["J1"]


def test_machine_code_is_disassembled(editor):
    words = vsm.assemble("linc $lm8v $lr0v\nmvp/n64 $d0 $lc0@.0").to_asm()
    buffer = editor.open(words)
    assert buffer.diagnostics() == [] and buffer.hints()[0].label.startswith("score 2")
    assert buffer.hover("j 0") == "```vsm\nlinc $lm8v $lr0v\n```"
    buffer.replace(words[:-2])
    (found,) = buffer.diagnostics()
    assert (found.code, found.range.start.line, buffer.actions(found.range)) == ("M1", 1, {})


def test_without_the_extra():
    script = "import sys; sys.modules['pygls'] = None; from vsm.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "lsp"], capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "") and "mncore-vsm[editor]" in line
