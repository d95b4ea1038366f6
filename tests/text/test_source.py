"""Compressed files, and files that are no text."""

import gzip
import io
import lzma
import pickle
import shutil
import subprocess

import numpy as np
import pytest

import vsm
from vsm.text.source import decode

FIRST, SECOND = "nop\n", "".join(f"# {k**7:x}\n" for k in range(5000))
A, B, EMPTY = (lzma.compress(text.encode(), preset=0) for text in (FIRST, SECOND, ""))
# Each with what `xz -dc` prints, or None if it fails.
ARCHIVES = {
    "two streams": (A + B, FIRST + SECOND),
    "padding between": (B + bytes(4) + A, SECOND + FIRST),
    "padding at the end": (A + bytes(4), FIRST),
    "much padding": (A + bytes(40_000) + EMPTY + A + bytes(512), FIRST * 2),
    "odd padding between": (A + bytes(3) + B, None),
    "odd padding at the end": (A + bytes(6), None),
    "second header damaged": (A + b"x" + B[1:], None),
    "second body damaged": (A + B[:40] + bytes([B[40] ^ 1]) + B[41:], None),
    "second cut short": (A + B[:-1], None),
    "second cut in its header": (A + B[:3], None),
    "text after": (A + b"nop\n", None),
    "another format after": (A + lzma.compress(b"nop\n", lzma.FORMAT_ALONE, preset=0), None),
}


@pytest.mark.parametrize("case", ARCHIVES)
def test_an_archive_is_read_as_by_xz(case):
    data, text = ARCHIVES[case]
    if shutil.which("xz"):
        done = subprocess.run(["xz", "-dc"], input=data, capture_output=True)
        assert (None if done.returncode else done.stdout.decode()) == text
    if text is None:
        with pytest.raises(vsm.InputError, match="damaged"):
            decode(data, "a.xz")
    else:
        assert decode(data, "a.xz") == text


def test_the_size_limit_covers_all_streams_together():
    assert decode(A * 3, "a.xz", 12) == FIRST * 3
    with pytest.raises(vsm.InputError, match="larger than 11 bytes"):
        decode(A * 3, "a.xz", 11)


def saved_array():
    np.save(file := io.BytesIO(), np.arange(40))
    return file.getvalue()


FOREIGN = {
    "executable": b"\x7fELF\x02\x01\x01" + bytes(9),
    "picture": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "array": saved_array(),
    "gzip": gzip.compress(b"nop\n", mtime=0),
    "pickle": pickle.dumps("nop"),
    "compressed": lzma.compress(bytes(range(256)), preset=0),
    "zeros": bytes(64),
    "like UTF-16": b"\0\x01\x02\x03",
    "like machine code": b"j 0000000000000000" + bytes(range(256)),
    "after a comment": b"#!/bin/sh\nexit\n\x1f\x8b\x08\0",
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_binary_file_is_bad_input(kind, tmp_path):
    (tmp_path / "file").write_bytes(FOREIGN[kind])
    with pytest.raises(vsm.InputError) as raised:
        vsm.load(tmp_path / "file")
    assert [each.code for each in raised.value.diagnostics] == ["T2"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_nul_counts_only_where_a_statement_would_stand(encoding, tmp_path):
    (tmp_path / "file").write_text("nop # \0\nnop ! \0\nquit\n\0\n", encoding)
    assert vsm.load(tmp_path / "file").score == 2
    with pytest.raises(vsm.InputError, match="line 2 holds the control character 0x00"):
        decode("nop # \0\nnop\0 # x\n".encode(encoding), "file")
