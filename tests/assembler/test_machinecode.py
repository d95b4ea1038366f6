"""The formats of docs/formats.md."""

import struct
import zlib

import pytest

import vsm
from vsm.assembler import machinecode

SOURCE = """
imm f"1.5" $lr0
nop/2
fvmul $lr0 $lr0 $ln0v; l1bmm@0 $lr0 $lb0
mvb/n64i01 $d16 $lc0
d getf $ln0n0c0b0m0p0 1
"""
# SOURCE in version 1. Every later release must load these bytes.
VERSION_1 = bytes.fromhex(
    "8956534d00016a0000000101000001400a000004000000000000000003fe"
    "7dfe00000000700000000c00000000000000000000000000000000000000"
    "00000000006a0000000200000000000a000004000000000000000003ff80"
    "4700000000700000000c0000000000000000000000000000000000000000"
    "000000006a0000000101000000000a0000040000000200005801000f8047"
    "06800000000000000c000000000000000002000000000000004000000000"
    "0000066d0000000102a00008000000100000107400000017642067657466"
    "20246c6e306e30633062306d3070302031e0dcad8f"
)


@pytest.fixture
def load(tmp_path):
    def load(contents):
        path = tmp_path / "program"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return vsm.load(path)

    return load


def sealed(*records, version=1):
    body = b"\x89VSM" + struct.pack(">H", version) + b"".join(records)
    return body + struct.pack(">I", zlib.crc32(body))


def record(line, count=1):
    """A line of .asm text as docs/formats.md stores it."""
    size = {"j": 54, "i": 37, "m": 11}.get(line[0])
    if size is None:
        return struct.pack(">cI", b"t", len(line)) + line.encode()
    return struct.pack(">cI", line[0].encode(), count) + int(line[2:], 2).to_bytes(size)


def test_version_1_loads(load):
    program = load(VERSION_1)
    assert program.to_asm() == vsm.assemble(SOURCE).to_asm()
    assert "(2.25, 2.25)" in vsm.Machine().run(program).dump[0]


@pytest.mark.parametrize("mode", ["flat", "auto-stride"])
def test_the_binary_is_as_documented(mode, load):
    program = vsm.assemble(SOURCE, mode=mode)
    first, nop, _, *rest = program.to_asm().splitlines()
    expected = sealed(record(first), record(nop, 2), *map(record, rest))
    assert machinecode.binary(program) == expected
    assert load(expected).to_asm() == load(program.to_asm()).to_asm() == program.to_asm()


def test_every_damaged_or_short_binary_is_refused(load):
    for index in range(4, len(VERSION_1)):
        flipped = VERSION_1[:index] + bytes([VERSION_1[index] ^ 1]) + VERSION_1[index + 1 :]
        for contents in flipped, VERSION_1[:index]:
            with pytest.raises(vsm.InputError, match="M1"):
                machinecode.from_bytes(contents, "a.bin")


ZERO, NOP = vsm.assemble("zero $r0\nnop").to_asm().splitlines()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (sealed(version=2), "version 1 only"),
        (sealed(record(NOP), b"x\0\0\0\0"), "record 2: it is of an unknown kind"),
        (sealed(record(NOP)[:-1]), "runs past the end"),
        (sealed(b"j"), "runs past the end"),
        (sealed(record(ZERO, 2)), "repeat count"),
        (sealed(record(NOP, 0)), "repeat count"),
        (sealed(record(NOP, 2**32 - 1)), "at most 2,000,000 words"),
        (sealed(record("m " + "1" + "0" * 82)), "padding"),
        (sealed(record("# note")), "one data line"),
        (sealed(record("f\nf")), "one data line"),
        (f"{ZERO}\n{ZERO[:-1]}", "followed by 426 binary digits"),
        (f"{ZERO}\nzero $r0", "starts with j, i, m"),
        ("j 10" + NOP[4:], "invalid word control"),
    ],
    ids=range(13),
)
def test_malformed_machine_code(contents, message, load):
    with pytest.raises(vsm.Error, match=message):
        load(contents)


def test_asm_text():
    source = "# note\nmask 0\nd set $t 1 s1_a # note\nd  getf $lm0x10p1 2\nmvnop\nnop/2\nquit\nf"
    lines = vsm.assemble(source).to_asm().split("\n")
    assert lines[:3] == ["d set $lt 1 000000010000000A", "d getf $lm16p1 2", "m " + "0" * 82]
    assert [(line[:4], len(line)) for line in lines[3:]] == [("j 00", 428)] * 2 + [("", 0)]


def test_asm_text_may_have_comments_and_echoes_them(load):
    program = load(f"# note\r\n\r\n{ZERO} # note\r\nd getf $r0n0c0b0m0p0 1 # kept\r\n")
    assert program.score == 1
    assert vsm.Machine().run(program).dump[0].endswith("#d getf $r0n0c0b0m0p0 1 # kept")


def test_listing():
    program = vsm.assemble("\nlxor $ls4 $t $n8 # note\nnop\nmvb/n128i2a $d32 $lc64\nf")
    assert [" ".join(line.split()) for line in machinecode.listing_lines(program)] == [
        "2 lxor $ls4 $t $n8 | j ll=01",
        "| rfc1 radr=4 rwl=01 radr1=4 radr2=4 radr3=4",
        "| lm1 write=1 isel=01 adr=8 adr1=8 adr2=8 adr3=8",
        "| aluc dmode=00 aluop=00111 isela=0001 iselb=010",
        "3 nop | j (idle)",
        "4 mvb/n128i2a $d32 $lc64 | m valid=1 mmode=010 tmode=100 mvid=00101010 adra=2 adrb=4 nw=8",
        "5 f",
    ]
