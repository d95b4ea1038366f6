"""Random programs on named values, each with a twin that has an address for every name."""

import re

_FORMS = [
    "iadd {a} {b} {out}",
    "lxor {a} {b} {out}",
    "fmax {a} {b} {out}",
    "lpassa {a} {out}",
    "msr {a} {out}",
    "fvpassa {a} {out}",
    "fvmul {a} -{b} {out}",
    "fvfma {a} {b} {c} {out}",
    "dvadd {a}.e {b} {out}",
    "hvadd {a}.r {b} {out}",
    'imm f"{k}.5" {out}',
    "zero {out}",
    "iinc $lm{v}v {out}",
    "fvadd $lm{v}v {a} {out}",
    "lpassa $llm{w}v {out}",
    "isub {a} {b} $omr{k}",
    "iinc {a} {b}/$imr{k}",
    "lpassa {a} {b}/0110",
    "lpassa {a} $ln{v}v",
    "lpassa {a} $lln{w}v",
    "fvadd {a} {b} $ln{v}v",
    "l1bmd {a} $lb{u}",
    "l1bmd $lb{u} {out}",
    "l1bmm $llb{u} {out}",
    "l1bmrffadd {a} $llb{u}",
    "fmwrite {a} $lx0",
    "fmread $lx0 {out}",
]


def program(chance, length, names=8):
    """Its results are in LM1."""
    known, lines = ["%0"], ["lpassa $lm0v %0"]
    for _ in range(length):
        a, b, c = (chance.choice(known[-chance.choice([2, 99]) :]) for _ in range(3))
        out, form, k = f"%{chance.randrange(names)}", chance.choice(_FORMS), chance.randrange(4)
        lines.append(form.format(a=a, b=b, c=c, out=out, k=k + 1, u=256 * k, v=8 * k, w=16 * k))
        known += [out] * ("{out}" in form)
    return "\n".join(lines + [f"lpassa {x} $ln{64 + 8 * k}v" for k, x in enumerate(known[-3:])])


def by_hand(source):
    """Each name is sixteen words of GRF0, and reaches the other inputs through copies."""

    def address(name):
        return f"$llr{16 * int(name)}v"

    lines = []
    for line in source.splitlines():
        mnemonic, *operands = line.split()
        inputs = iter(["$lls0v", "$llt", "$lln2048v"])
        last = operands.pop()
        for k, operand in enumerate(operands):
            if (found := re.search(r"%(\d+)\.?", operand)) and k:
                place = next(inputs)
                lines.append(f"lpassa {address(found[1])} {place}")
                operands[k] = operand.replace(found[0], place)
            elif found:
                operands[k] = operand.replace(found[0], address(found[1]))
        if found := re.fullmatch(r"%(\d+)(/.*)?", last):
            last = address(found[1]) + (found[2] + "p" if found[2] else "")
        if mnemonic == "l1bmd" and found:  # it cannot write two long words to a GRF
            lines += [f"l1bmd {operands[0]} $llt", f"lpassa $llt {last}"]
        else:
            lines.append(" ".join([mnemonic, *operands, last]))
    return "\n".join(lines)
