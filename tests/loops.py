"""Random programs in which a few statements recur with other addresses and tags."""

import re

from tests.generator import Generator
from tests.mixed import mixed_program

_ADDRESS = re.compile(r"(\$l{0,2}[rsmnbcpd]t?)(\d+|\[[\d,]+\])")
_SIZES = {
    "r": 512,
    "s": 512,
    "m": 4096,
    "n": 4096,
    "b": 8192,
    "c": 32768,
    "p": 1 << 19,
    "d": 1 << 29,
}


def _moved(line, chance, oddness):
    """Within a line, a memory's addresses mostly move together, so that shared ports stay so."""
    shifts = {}

    def number(text, place):
        size, unit = _SIZES[place], 4 if place in "rsmn" else 64
        near = chance.choice([0, 0, 1, 2, 3, -1, -2])
        value = (int(text) + shifts.setdefault(place, near * unit)) % size
        if chance.random() >= oddness:
            return str(value)
        others = value + chance.choice([1, 2, 4, 8, 16, 32, 60]), size - 4, size, 10**12
        return chance.choice([*map(str, others), str(others[0]), hex(value), f"00{value}"])

    def address(match):
        place = match[1].lstrip("$l")[0]
        return match[1] + re.sub(r"\d+", lambda digits: number(digits[0], place), match[2])

    tags = ["01", "02", "3F"] + ["00", "40", "1"] * (chance.random() < 4 * oddness)
    line = re.sub(r"(?<=[ \d]i)0[12]\b", lambda _: chance.choice(tags), line)
    return line if line.startswith("d ") else _ADDRESS.sub(address, line)


def looped_program(chance, count, valid=False):
    """Most break the spacing rules. Unless `valid`, some have numbers that do not assemble."""
    if valid or chance.random() < 0.5:
        body = mixed_program(chance.random(), 8).splitlines()
    else:
        body = Generator(chance, faults=True).lines(6)
    if chance.random() < 0.3:
        listed = (rf"\1[\2,{','.join(chance.choices(['0', '4', '8'], k=3))}]" for _ in body)
        body = [
            re.sub(r"(\$l*[rs])(\d+)v\d*", x, line) for x, line in zip(listed, body, strict=True)
        ]
    body += chance.choice([[], ["mvb/n128i02 $d64 $lc0", "l2bmd $lc64 $lb0; wait i02"]])
    oddness, pauses = chance.choice([0, 0, 0.01, 0.1]), chance.choice([0.1, 0.5, 1])
    oddness *= not valid
    lines = []
    while len(lines) < count:
        for line in body:
            comment = chance.choice(["", "", " # $lm8 wait i01", "! [1,2]", "\n\n# $lr0"])
            line = line.replace(" ", chance.choice([" ", " ", " \t "]), 1)
            lines += [_moved(line, chance, oddness) + comment] * (chance.random() < 0.9)
            lines += [f"nop/{chance.choice([1, 3, 3])}"] * (chance.random() < pauses)
    return "\n".join(lines) + "\n"
