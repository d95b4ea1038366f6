"""Source text into a block, with each comment on the statement that it belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import NamedTuple

from vsm.arch.statements import DataLine, Operand, is_padding
from vsm.assembler.program import check_size, in_order
from vsm.optimizer.form import Block, BlockError, Note, check_spaced, with_operands
from vsm.syntax.parse import parse, parse_line
from vsm.text.diagnostics import AssemblyError
from vsm.text.listing import Listing
from vsm.text.source import Source, code_of, comment_of


def _without_empty_mask(operand: Operand, _: bool) -> Operand:
    """Entry 0 enables everything. A mask statement may name it, but an operand should not."""
    return operand._replace(mask=None) if operand.mask and not operand.mask.entry else operand


def sequential(source: Source, names: bool = False) -> Listing:
    """The statements of a source whose only errors, if any, are missing nops."""
    listing, diagnostics = parse(source, names=names)
    diagnostics += check_spaced(listing)
    diagnostics += filter(None, [check_size(listing)])
    if any(each.severity == "error" for each in diagnostics):
        raise AssemblyError(*in_order(diagnostics, source.name))
    return without_empty_masks(listing)


def without_empty_masks(listing: Listing) -> Listing:
    plain = cache(partial(with_operands, change=_without_empty_mask))
    return listing._replace(statements=list(map(plain, listing.statements)))


class File(NamedTuple):
    listing: Listing
    block: Block
    head: tuple[str, ...]  # the opening comment, which is about the whole file


def _comments(lines: list[str]) -> tuple[str, ...]:
    """Comments and blank lines, with the comments of nops and mask statements."""
    kept = (comment_of(text) if code_of(text).strip() else text for text in lines)
    return tuple(text for text, old in zip(kept, lines, strict=True) if text or not old.strip())


def read(source: Source, names: bool = False) -> File:
    """Raises AssemblyError for any error but missing nops."""
    listing, lines = sequential(source, names), source.lines
    notes, head, start = [], tuple[str, ...](), 0
    for statement, number in zip(listing.statements, listing.lines, strict=True):
        index = number - source.first
        if is_padding(statement):
            notes.append(Note(lines=(number,)))
            continue
        above = _comments(lines[start:index]) if index > start else ()
        if not start:
            head, above = above, ()
        # The comment of a data line is part of it.
        beside = "" if isinstance(statement, DataLine) else comment_of(lines[index])
        notes.append(Note(above, beside, (number,)))
        start = index + 1
    rest = lines[start:]
    is_quit = (isinstance(parse_line(text).content, str) for text in rest)
    end = next((k for k, quits in enumerate(is_quit) if quits), len(rest))
    return File(
        listing, Block(list(listing.statements), notes, (*_comments(rest[:end]), *rest[end:])), head
    )


def parse_block(text: str) -> Block:
    """A block as it prints. It may have names, and lack nops."""
    _, block, head = read(Source(text.removesuffix("\n")), names=True)
    if not block.notes:
        return block
    return block._replace(notes=[block.notes[0]._replace(above=head), *block.notes[1:]])


@contextmanager
def located_in(source: Source) -> Iterator[None]:
    """Turns a BlockError into an AssemblyError at its line."""
    try:
        yield
    except BlockError as error:
        raise AssemblyError(source.diagnose(error.line, error.problem)) from None
