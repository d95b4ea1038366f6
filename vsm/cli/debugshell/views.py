"""The commands that show operands and source."""

from vsm.arch.chip import LEVELS
from vsm.arch.statements import Move, Operand, Step
from vsm.cli.debugshell.session import AROUND, Session, decimal, say, shortened
from vsm.cli.debugshell.tensors import names_tensor, print_tensor
from vsm.debug.probes import FORMATS, Probe, moved, parse_format
from vsm.debug.tracing.records import input_type, result_type
from vsm.ir.lower import lower
from vsm.text.diagnostics import Problem, quoted


def print_(session: Session, *words: str) -> None:
    """Show an operand; without one, the operands of the next statement.

    OPERAND   as in an instruction: $lm0, $lr8v, $lmt16v4, $t, $aluf, $imr1, $mb, $lx, $lb0,
              $lbi, $lc0, $p0, $d0, $dar0, $peid; or as in `d get`: $lm0n0c0b0m1p2;
              or a named value: %sum
    COUNT     that many from the address on; without it, one for each cycle that differs
    FORMAT    d f h (floats), l i s (integers), ul ui us, bd bf bg bh (block floats),
              x (hex), b (binary), or a Dtype such as Byte or E4M3; also as print/FORMAT
    LOCATION  levels that replace those of the chosen PE: m3, n1p2; p* is all four PEs of the
              MAB, and * the whole chip

    In(0), Out(0) and Out(0)[3,4] show what lies now in the place of a testcase's tensor.
    """
    if words and names_tensor(words[0]):
        print_tensor(session, "".join(words))
        return
    chosen = FORMATS.get(" ".join(words).lower())  # a format alone is for every operand
    if words and not chosen:
        if session.job.testcase and words[0].partition("[")[0].isidentifier():
            advice = "a tensor is `In(0)` or `Out(0)`, and an operand starts with `$` or `%`"
            raise Problem("", f"there is no {quoted(words[0])} to print", help=advice)
        session.show(session.probe(list(words)))
        return
    for operand, own in _operands(session):
        dtype = chosen or own
        say(f"{session.job.operand_text(session.debugger.position, operand)} as {dtype}")
        session.show(Probe(operand, session.pe, dtype), "  ")


def _operands(session: Session) -> list[tuple[Operand, str]]:
    """Those of the next statement, each in the type that its opcode gives it."""
    position = session.debugger.position
    found: list[tuple[Operand, str]] = []
    for each in map(session.job.written, range(session.debugger.end)[position : position + 1]):
        if isinstance(each, Move):
            found += [(each.source, ""), (each.destination, "")]
        ops = lower(each).ops if isinstance(each, Step) else ()
        units = {op.unit: session.job.spelled(position, op) for op in ops}
        for expression in each.expressions if isinstance(each, Step) else ():
            if op := units.get(expression.unit):
                found += [(o, input_type(op, k)) for k, o in enumerate(expression.inputs)]
                found += [(output, result_type(op)) for output in expression.outputs]
    found = [(o, dtype or session.dtype) for o, dtype in found if o.place != "nowrite"]
    if not found:
        raise Problem("", "there is no next statement with operands", help="name one to print")
    return found


def pe(session: Session, location: str | None = None) -> None:
    """Choose the PE that `print` and `watch` look at: n1c0b2m3p0, m3, or p* for all four."""
    session.pe = session.pe if location is None else moved(session.pe, location)
    pairs = zip(LEVELS, session.pe, strict=True)
    say("PE " + "".join(f"{level}{'*' if k is None else k}" for level, k in pairs))


def format_(session: Session, name: str | None = None) -> None:
    """Choose the format that `print` and `watch` use unless they are given one."""
    session.dtype = session.dtype if name is None else parse_format(name)
    say(f"format {session.dtype}")


def list_(session: Session, line: str | None = None) -> None:
    """Show the source around the next statement or around LINE; again, what follows."""
    job, position = session.job, min(session.debugger.position, session.debugger.end - 1)
    source = job.main.source if line or position < 0 else job.source(position)
    middle = decimal(line, "LINE") if line else job.lines[position] if position >= 0 else 1
    first = max(source.first, session.listed if session.listed and not line else middle - AROUND)
    last = source.first + len(source.text.removesuffix("\n").split("\n")) - 1
    if first > last:
        raise Problem("", f"the source ends at line {last}")

    def lines(positions: list[int]) -> set[int]:
        return {
            job.lines[k] for k in positions if k < session.debugger.end and job.source(k) is source
        }

    breaks = lines(list(session.debugger.breakpoints.values()))
    now = lines([session.debugger.position])
    session.listed = min(last, first + 2 * AROUND) + 1
    for number in range(first, session.listed):
        marks = f"{'*' if number in breaks else ' '}{'>' if number in now else ' '}"
        say(f"{marks}{number:>{len(str(last)) + 1}}  {shortened(source.line(number))}".rstrip())
