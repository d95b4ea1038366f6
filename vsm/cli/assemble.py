"""`vsm asm` and `vsm disasm`."""

import sys

import click

from vsm import named
from vsm.assembler import machinecode
from vsm.assembler.program import asm_lines, listing_of
from vsm.cli import options, terminal
from vsm.text.diagnostics import printable
from vsm.text.output import write_file
from vsm.text.progress import progress


@click.command()
@click.argument("file")
@options.output
@options.mode
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "bin", "listing"]),
    default="text",
    show_default=True,
    help="The vendor's text, our compact binary, or source beside the named fields.",
)
@options.no_check
def asm(file: str, output: str | None, mode: str, form: str, no_check: bool) -> None:
    """Assemble FILE into machine code."""
    program = named.load(file, mode, not no_check)
    terminal.report_briefly([*program.warnings, *named.unoptimized(listing_of(program))])
    if form == "listing":
        terminal.deliver(
            (printable(line[:-1]) + "\n" for line in machinecode.listing_lines(program)), output
        )
    elif form == "text":
        terminal.deliver(asm_lines(program), output)
    elif output is not None and output != "-":
        write_file(output, [machinecode.binary(program)])
    elif sys.stdout.isatty():
        raise click.UsageError("binary output does not go to a terminal; name a file with -o")
    else:
        sys.stdout.buffer.write(machinecode.binary(program))


@click.command()
@click.argument("file")
@options.output
def disasm(file: str, output: str | None) -> None:
    """Turn the machine code in FILE into source that assembles to the same bits.

    For `i` words, assemble the result with --mode auto-stride.
    """
    from vsm.assembler.disassemble import disassemble

    program = named.load(file)
    with progress("disassembling"):
        text = disassemble(program)
    terminal.deliver([text], output)
