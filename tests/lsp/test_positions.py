from hypothesis import given
from hypothesis import strategies as st

from vsm.lsp.document import Document
from vsm.lsp.positions import rewrite

texts = st.text("ab\n", max_size=12)


@given(texts, texts)
def test_a_rewrite_gives_the_new_text(old, new):
    edit = rewrite(Document("u", 1, old, "utf-16"), new)
    lines = old.split("\n")
    start, end = (
        sum(len(line) + 1 for line in lines[: each.line]) + each.character
        for each in (edit.range.start, edit.range.end)
    )
    assert old[:start] + edit.new_text + old[end:] == new


def test_a_rewrite_spares_both_ends():
    edit = rewrite(Document("u", 1, "a\nb\nc\nd\n", "utf-16"), "a\nx\nd\n")
    assert (edit.range.start.line, edit.range.end.line, edit.new_text) == (1, 2, "x")
