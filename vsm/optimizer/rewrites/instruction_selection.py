"""Instruction selection: applies the rules of `selection/rules.py` where they save words.

An expression and those that feed only it, its *cone*, make one term. The cheapest term that the
rules find for it takes the expression's place, and the rest of the cone is left to dead code
elimination. An instruction costs a word, or half of one on the unit that is idler around it. The
words that make a constant are shared among its readers.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from math import inf

from vsm.arch import ALU, MAU, MWRITE
from vsm.arch.statements import Expression, Mask, Operand, Statement, Step, named
from vsm.ir import flow, rewrites
from vsm.ir.ops import Kind
from vsm.ir.spaces import CONSTANTS, FLAGS, TOP_BIT
from vsm.optimizer.analysis.definitions import Definition, Definitions, Input
from vsm.optimizer.analysis.liveness import Liveness
from vsm.optimizer.analysis.names import namer
from vsm.optimizer.form import Block
from vsm.optimizer.rewrites.dead_code import rebuilt
from vsm.optimizer.selection import terms
from vsm.optimizer.selection.constants import making
from vsm.optimizer.selection.rules import Results, alternatives
from vsm.optimizer.selection.terms import LONG_WORD, WORD, Term
from vsm.syntax import coissue

_CONE = 32  # expressions; a byte swap of a long word, written out, has 21
_NEIGHBOURS = 24  # statements on each side that count for the load of a unit
_REACH = 400  # statements for which a constant is kept
_MOST_OUTPUTS = 2  # of an expression that is to get one more
_TWO_IMMEDIATES = 2  # words that make any constant: one for each half of its register


@dataclass(eq=False, slots=True)
class _Site:
    """A cone, as a term."""

    root: Definition
    members: list[Definition]
    term: Term
    operands: dict[Term, Operand]  # of variables and members

    @property
    def used(self) -> Results:
        kinds = {each.space == FLAGS for each in self.root.op.outputs if each.operand}
        return Results.BOTH if len(kinds) > 1 else Results.FLAGS if True in kinds else Results.DATA


def _is_special(operand: Operand) -> bool:
    """`$peid` and its kin, whose bits depend on the instruction that reads them."""
    return operand.place in CONSTANTS and operand.place != TOP_BIT


def _sites(analysis: Liveness, definitions: Definitions) -> Iterator[_Site]:
    ops = [each.op for demands in analysis.demands for each in demands]
    reads = Counter(each.name for op in ops for each in op.inputs)
    writes = Counter(each.name for op in ops for each in op.outputs)

    def is_private(member: Definition, root: Definition, count: int) -> bool:
        """Whether it has no use but these reads, and could run where the root does."""
        output, *others = member.expression.outputs
        if others or not output.name or (reads[output.name], writes[output.name]) != (count, 1):
            return False
        if member.op.unit == MAU:  # only its copies are of interest, and only to itself
            fits = root.op.unit == MAU and member.expression.opcode.name == "vpassa"
        else:
            fits = root.op.unit == ALU or member.op.function == "xor"
        return (
            fits
            and member.is_movable
            and not member.op.flush
            and all(
                each.constant or definitions.version(each.access, root.index) == each.version
                for each in member.inputs
            )
            and not any(_is_special(each.operand) for each in member.inputs)
        )

    def cone(root: Definition) -> list[Definition]:
        members, counts = [root], Counter[Definition]()
        for member in members:
            for source in (each.source for each in member.inputs if each.source):
                counts[source] += 1
                if len(members) < _CONE and is_private(source, root, counts[source]):
                    members.append(source)
        return members

    for index in range(len(analysis.program)):
        for root in definitions.enter(index):
            if root.is_movable:
                yield _site(root, cone(root))
        definitions.leave()


def _site(root: Definition, members: list[Definition]) -> _Site:
    made: dict[Definition, Term] = {}
    variables: dict[Hashable, Term] = {}
    operands: dict[Term, Operand] = {}

    def read(own: Input, negates: bool) -> Term:
        term = own.constant or (own.source and made.get(own.source))
        if not term:
            term = variables.setdefault(own.identity, terms.variable(len(variables), own.normal))
        if not own.constant:
            operands[term] = own.operand
        return terms.negated(term) if negates else term

    for member in reversed(members):
        expression = member.expression
        inputs = [read(x, y.negate) for x, y in zip(member.inputs, expression.inputs, strict=True)]
        made[member] = terms.apply(expression.opcode.mnemonic, *inputs, value=expression.value)
    return _Site(root, members, made[root], operands)


def _words(bits: int) -> int:
    return min(making(bits).size, _TWO_IMMEDIATES)


def _as_instruction(term: Term) -> Term:
    if term.is_constant:
        return making(term.value)
    return term if term.opcode else terms.apply("lpassa", term)


def _lead(term: Term) -> int:
    """Its instructions on the ALU, less those on the MAU."""
    return sum(1 if each.opcode.unit == ALU else -1 for each in term.parts if each.opcode)


class _Emitter:
    """Writes terms as statements, in the order of the block."""

    def __init__(self, block: Block) -> None:
        self.groups: list[list[Statement]] = [[each] for each in block.statements]
        self.fresh = namer(block)
        self.constants: dict[int, tuple[int, Operand | None]] = {}  # the statement, and its name
        self.index = 0

    def passed(self, definition: Definition) -> None:
        """Takes note of an expression that stays. Its constant may serve later ones."""
        is_whole = definition.op.kind == Kind.LITERAL or definition.grid == flow.FIRST_LONG_WORDS
        bits, has_port = definition.bits, len(definition.expression.outputs) <= _MOST_OUTPUTS
        if bits is not None and is_whole and has_port and not self._is_held(bits):
            self.constants[bits] = definition.index, None

    def _is_held(self, bits: int) -> bool:
        return bits in self.constants and self.index - self.constants[bits][0] <= _REACH

    def _constant(self, bits: int) -> Operand:
        index, operand = self.constants[bits] if self._is_held(bits) else (None, None)
        if operand is None:
            operand = named(self.fresh(), 2)
            if index is None:
                index = self.index
                self._write(terms.constant(bits), {}, (operand,))
            else:
                (step,) = self.groups[index]
                assert isinstance(step, Step)
                (old,) = step.expressions
                self.groups[index] = [Step((old._replace(outputs=(*old.outputs, operand)),))]
            self.constants[bits] = index, operand
        return operand

    def _operand(self, term: Term, known: dict[Term, Operand]) -> Operand:
        if term.kind == terms.NEGATED:
            return self._operand(term.inputs[0], known)._replace(negate=True)
        if term.is_constant:
            return self._constant(term.value)
        if term not in known:
            result = named(self.fresh(), 2)
            self._write(term, known, (result,))
            known[term] = result
        return known[term]

    def _add(self, expression: Expression) -> None:
        """Where operands meet at a port, first the outputs and then the inputs go by a copy."""
        if not coissue.conflicts([expression]):
            self.groups[self.index].append(Step((expression,)))
            return
        between = named(self.fresh(), 2)
        if not coissue.conflicts([first := expression._replace(outputs=(between,), flush=None)]):
            steps = (
                first,
                rewrites.copy(between, expression.outputs)._replace(flush=expression.flush),
            )
        else:
            position = next(
                k for k, x in enumerate(expression.inputs) if x.kind in ("grf", "lm") and not x.name
            )
            inputs, old = list(expression.inputs), expression.inputs[position]
            inputs[position] = between._replace(negate=old.negate)
            copy = rewrites.copy(old._replace(negate=False), (between,))
            steps = copy, expression._replace(inputs=tuple(inputs))
        for each in steps:
            self._add(each)

    def _write(
        self,
        term: Term,
        known: dict[Term, Operand],
        outputs: tuple[Operand, ...],
        flush: Mask | None = None,
    ) -> None:
        is_long = term.is_constant and making(term.value).size > _TWO_IMMEDIATES
        if is_long and not flush and all(map(_has_halves, outputs)):
            for k, word in enumerate(divmod(term.value, 1 << WORD)):
                self._add(rewrites.literal(word, tuple(_half(x, k) for x in outputs)))
            return
        term = _as_instruction(term)
        assert term.opcode
        inputs = [
            Operand(TOP_BIT)
            if not k and term.opcode.unit == ALU and each is terms.sign_bits(term.width)
            else self._operand(each, known)
            for k, each in enumerate(term.inputs)
        ]
        self._add(Expression(term.opcode, tuple(inputs), outputs, term.value, flush=flush))

    def replace(self, site: _Site, term: Term) -> None:
        self.groups[self.index], old = [], site.root.expression
        known = site.operands
        is_partial = any(each.grid != flow.FIRST_LONG_WORDS for each in site.members)
        if is_partial and any(x.opcode and x.width == LONG_WORD for x in term.parts):
            # A member may be right in only one of its words.
            known = {x: operand for x, operand in known.items() if not x.opcode}
        self._write(term, known, old.outputs, old.flush)


def _has_halves(output: Operand) -> bool:
    return (
        output.kind in ("grf", "lm")
        and output.length == 2
        and not (output.mask or output.indirect or output.offset is not None)
    )


def _half(output: Operand, word: int) -> Operand:
    return output._replace(
        length=1, addresses=tuple(x + word for x in output.addresses), stride=None
    )


def _copies(site: _Site, term: Term) -> float:
    """That it takes to join the term to the root's operands; infinite if that cannot be done."""
    old, last = site.root.expression, _as_instruction(term)
    assert last.opcode
    if old.inputs and _is_special(old.inputs[0]) and not term.is_constant:
        is_alike = last.opcode.unit == ALU and last.precision == old.opcode.precision
        others = [site.operands.get(x) for each in last.inputs[1:] for x in each.parts]
        others += [site.operands.get(x) for x in last.inputs[0].parts[:-1]] if last.inputs else []
        if not is_alike or any(x and _is_special(x) for x in others):
            return inf
    read = (x.inputs[0] if x.kind == terms.NEGATED else x for x in last.inputs)
    inputs = tuple(site.operands.get(each, named("%", 2)) for each in read)
    if not coissue.conflicts([Expression(last.opcode, inputs, old.outputs, flush=old.flush)]):
        return 0
    return 1 if site.used == Results.DATA else inf


class _Selector:
    def __init__(self, analysis: Liveness) -> None:
        definitions = Definitions(analysis)
        self.sites = list(_sites(analysis, definitions))
        self.readers = definitions.constant_readers
        # The first statement that makes each constant, and the first that has to make it.
        roots = [each.root for each in reversed(self.sites) if each.root.bits is not None]
        self.made = {each.bits: each.index for each in roots}
        self.stored = {
            each.bits: each.index
            for each in roots
            if not all(x.name for x in each.expression.outputs)
        }
        self.alike = Counter(each.term for each in self.sites)
        lead = (
            sum((x.op.unit == ALU) - (x.op.unit in (MAU, MWRITE)) for x in y)
            for y in analysis.demands
        )
        self.lead = list(accumulate(lead, initial=0))  # ALU less MAU ops, before each statement
        self.moved: list[tuple[int, int]] = []  # each recent change of that, and where

    def _busier(self, index: int) -> str:
        self.moved = [each for each in self.moved if each[0] - index <= _NEIGHBOURS]
        first, stop = max(index - _NEIGHBOURS, 0), min(index + _NEIGHBOURS, len(self.lead) - 1)
        lead = self.lead[stop] - self.lead[first] + sum(change for _, change in self.moved)
        return ALU if lead > 1 else MAU if lead < -1 else ""

    def _best(self, site: _Site) -> Term | None:
        old, used = site.term, site.used
        found = alternatives(old, used)
        if not found or (site.root.op.flush and Results.FLAGS in used):
            return None
        busier = self._busier(site.root.index)
        own = Counter(x.constant.value for each in site.members for x in each.inputs if x.constant)

        def share(bits: int) -> float:
            if self.stored.get(bits, inf) < site.root.index:
                return 0
            if self.made.get(bits) == site.root.index:
                return 1
            if bits in own:
                return own[bits] / max(self.readers[bits], 1)
            return 1 / (self.readers[bits] + self.alike[old])

        def cost(term: Term) -> float:
            if term.is_constant:
                return _words(term.value) * (0.5 if busier == MAU else 1)
            units = [each.opcode.unit for each in term.parts if each.opcode] or [ALU]
            steps = sum(1 if busier in ("", unit) else 0.5 for unit in units)
            return steps + sum(_words(bits) * share(bits) for bits in term.constants)

        least = cost(old)
        costs = {x: plain + _copies(site, x) for x in found if (plain := cost(x)) < least}
        return min((x for x in costs if costs[x] < least), key=costs.__getitem__, default=None)

    def choices(self) -> dict[int, Term]:
        """From the end, so that the largest cone comes first."""
        found: dict[int, Term] = {}
        dead: set[Definition] = set()
        for site in reversed(self.sites):
            if site.root not in dead and (term := self._best(site)):
                found[site.root.index] = term
                self.moved.append((site.root.index, _lead(term) - _lead(site.term)))
                kept = {site.operands[x].name for x in term.parts if x in site.operands}
                for member in site.members[1:]:
                    if member.expression.outputs[0].name in kept:
                        kept.update(each.operand.name for each in member.inputs)
                    else:
                        dead.add(member)
        return found


def with_selected_instructions(analysis: Liveness) -> Block:
    """Of a block without dead code, which it may leave with some."""
    if any(each.after.dar.sending for each in analysis.program):
        return analysis.block
    selector = _Selector(analysis)
    if not (choices := selector.choices()):
        return analysis.block
    emitter = _Emitter(analysis.block)
    for site in selector.sites:
        emitter.index = site.root.index
        if emitter.index in choices:
            emitter.replace(site, choices[emitter.index])
        else:
            emitter.passed(site.root)
    return rebuilt(analysis, emitter.groups)
