"""Random programs that use every unit, on few addresses so that their accesses overlap."""

import random

_LINES = """
lpassa {in} {out}
iadd $lm{a}v $lr{a}v {out}
sadd $peid $ls{a}v {out}
ixor $aluf $lr{a}v {out}
ipassa $lbf {out}
ipassa $mreadf {out}
ssub $lr{a}v $ls{a}v $omr{e}
ssub $lr{a}v $ls{a}v $omr{e}
iinc/$imr{e} $lr{a}v $ls{a}v
lpassa $llm{q}v $lls{q}v/$llimr{e}
msl {in} {out}
ipassa $subpeid $t
ipassa $subpeid $mb
lpassa $lmt{a}v $ln{a}vj1
fvadd $lr{a}v -$ls{a}v {out}
hvfma $lr{a}v $ls{a}v $llm{q}v $lln{q}v
fmwrite $lr{a}v $lx{e}
hmwrite $llr{q}v $lly{a}
fmread $lx{e} {out}
hmread $lly{a} $lls{q}v
l1bmd $lr{a}v $lb{b}
l1bmd+3 $ls{a}v $lb{b}
l1bmd-2 $lr{a}v $lbi|l1bmd-2 $lbi {out}
l1bmm@5 $llr{q}v $llbi|l1bmm $llbi $lls{q}v
l1bmm@2 $lr{a}v $lb{b}
l1bmm4@1 $llr{q}v $llb{b}
l1bmriiadd $lr{a}v $lb{b}
l1bmr4iiadd $lr{a}v $lb{b}
l1bmp $lb{a} {out}
l1bmm $llb{b} $llr{q}v
l1bmm4 $lb{b} {out}
l1bmd+1 $lb{b} {out}
l2bmb $lc{b} $lb{b}
l2bmb2 $lc{b} $lb{b}
l2bmd $lc{b} $lb{b}
l2bmd $lb{b} $lc{b}
l2bm@3 $lb{b} $lc{b}
l2bmr2iiadd $lb{b} $lc{b}
l2bmi@2/1 $lb{b} $lb{b}
l2bmdars $lc{b}@.1 $dar{e}; l2bmdarw
mvp/n64 $d{b}@1 $lc{b}@0.0
mvp/n128i01 $lc{b}@.0 $p{b}|nop; wait i01
mvb/n64 $d{b} $lc{b}
mvriiadd/n64 $lc{b} $d{b}
mvp/n64nd2 $di{e}@0 $lc{b}@0.0
linc $lr{a}v $lr{a}v; noforward
nop/2
d set $lr{a} 2 0123456789abcdeffedcba9876543210
d set $lb{a} 1 00000001000000ff
""".strip().split("\n")


def mixed_program(seed, count):
    """It breaks the spacing rules, so assemble it with `check=False`."""
    rng = random.Random(seed)

    class Fields(dict):
        def __missing__(self, name):
            if name in ("in", "out"):
                banks = "rsm" if name == "in" else "rsn"
                text = rng.choice([f"$l{bank}{self['a']}v" for bank in banks] + ["$t"])
                masks = ["", "", "/0110", f"/$imr{self['e']}"]
                return text + rng.choice(masks) * (name == "out")
            choices = {"a": [0, 2, 4, 6], "q": [0, 4], "e": [1, 2], "b": [0, 64, 128]}
            return rng.choice(choices[name])

    lines = []
    for template in rng.choices(_LINES, k=count):
        lines += ["lpassa $ls0v $nowrite"] * ("$aluf" in template)
        lines += template.format_map(Fields()).split("|")
    return "\n".join(lines) + "\n"
