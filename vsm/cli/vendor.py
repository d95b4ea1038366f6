"""The command lines of the vendor's tools, which the launchers of `vsm compat` call."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import click

from vsm.cli import terminal
from vsm.cli.main import invoke, run_process
from vsm.text import source as files
from vsm.text.diagnostics import AssemblyError
from vsm.text.progress import progress

Decorator = Callable[[Any], Any]
_JUDGE_FLAGS = (
    *("--help", "--verbose", "--enable-get", "--enable-set", "--dirty", "--device"),
    *("--assembler", "--emulator", "--seccomp", "--seccomp-log"),
)


def _flags(*names: str, refusal: str = "") -> Decorator:
    """Flags that change nothing here, or that are refused. A name with `=` takes a value."""

    def refuse(ctx: click.Context, parameter: click.Parameter, given: object) -> None:
        if given and refusal:
            raise click.UsageError(f"{parameter.opts[0]} is not supported by vsm: {refusal}")

    def decorate(command: Any) -> Any:
        for name in names:
            settings: dict[str, Any] = {} if name.endswith("=") else {"is_flag": True}
            command = click.option(
                name.rstrip("="),
                hidden=True,
                expose_value=False,
                is_eager=True,
                callback=refuse,
                **settings,
            )(command)
        return command

    return decorate


@click.command()
@click.argument("source", default="-")
@click.option(
    "--instruction-mode", type=click.Choice(["flat", "auto_stride"]), default="auto_stride"
)
@click.option("-o", "--output-file")
@click.option("--input-type", type=click.Choice(["vsm", "asm"]), default="vsm")
@click.option("--disable-hazard-checker/--enable-hazard-checker", "no_hazards", default=False)
@click.option("--hazard-check-warning", is_flag=True)
@click.option("--ignore-contextual-error", is_flag=True)
@click.option(
    "--ll-mode",
    type=click.Choice(["cold"]),
    expose_value=False,
    help="`hot` and `mix` are not supported.",
)
@_flags(
    *("--enable-deadlock-checker", "--disable-deadlock-checker", "--deadlock-check-warning"),
    *("--disable-mv-checker", "--mv-check-warning", "--disable-packer"),
    *("--enable-tag-checker", "--disable-tag-checker"),
)
@_flags(
    "--enable-mv-checker",
    "--enable-mv-completion-checker",
    refusal="its rules are unpublished; try `vsm check --hardware`",
)
@_flags(
    "--packer",
    "--q-instruction",
    "--loader",
    "--binary",
    "--alignment=",
    refusal="the formats for real boards are unpublished",
)
@_flags(
    *("--print-asm", "--print-comment", "--print-asm-version", "--print-csv", "--insert-nop"),
    refusal="its exact output is unknown; try `vsm asm --format listing`",
)
def assemble3(
    source: str,
    instruction_mode: str,
    output_file: str | None,
    input_type: str,
    no_hazards: bool,
    hazard_check_warning: bool,
    ignore_contextual_error: bool,
) -> None:
    """vsm's assembler, with the flags of the vendor's assemble3."""
    from vsm.assembler.machinecode import read_asm
    from vsm.assembler.program import asm_lines, translate

    text, mode = files.read_source(source), instruction_mode.replace("_", "-")
    try:
        with progress("assembling") as tick:
            program = (
                read_asm(text)
                if input_type == "asm"
                else translate(text, mode, not ignore_contextual_error, tick)
            )
    except AssemblyError as error:
        if not (no_hazards or hazard_check_warning) or any(
            each.code[0] not in "HW" for each in error.diagnostics
        ):
            raise
        program = translate(text, mode, check=False)
        terminal.report(
            [] if no_hazards else [replace(each, severity="warning") for each in error.diagnostics]
        )
    terminal.deliver(asm_lines(program), output_file)


@click.command()
@click.option("-i", "path", default="-", metavar="FILE", help="Machine code.  [default: stdin]")
@click.option("-d", "dump", metavar="FILE", help="The dump.  [default: stderr]")
@click.option("-x", "log", metavar="FILE", help="The log, which is left empty.")
@click.option("--offchip-memory-init", type=click.Choice(["zero", "unique"]), default="unique")
@click.option("--dirty", is_flag=True)
@_flags(
    "-c=",
    "--load-memory-file=",
    "--save-memory-file=",
    refusal="the format of memory images is unpublished",
)
def gpfn3_package_main(
    path: str, dump: str | None, log: str | None, offchip_memory_init: str, dirty: bool
) -> None:
    """vsm's emulator, with the flags of the vendor's gpfn3_package_main."""
    from vsm.assembler.program import listing_of
    from vsm.engine.initial import Initial
    from vsm.judge.selfcheck import Watcher, read_with_dram, run_alone

    program, fill_dram = read_with_dram(files.read_source(path))
    if log:  # its format is unpublished, but a caller may open it
        terminal.deliver([], log)
    batches: list[list[str]] = []
    printer = batches.append if dump else lambda some: terminal.write_lines(some, err=True)
    # As with the vendor, a wait that never ends is no error: stderr holds the dump alone.
    watcher = Watcher(listing_of(program), printer, terminal.write_lines, checks=False)
    initial = Initial(0 if dirty else None, offchip_memory_init)
    with progress("running") as tick:
        run_alone(program, watcher, initial, tick=tick, prepare=fill_dram)
    if dump:
        terminal.deliver(("\n".join([*lines, ""]) for lines in batches), dump)


class _Abbreviating(click.Command):
    """Takes a unique prefix for a flag of the vendor's judge, as its argparse does."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        return super().parse_args(ctx, [self._in_full(ctx, a) for a in args[:end]] + args[end:])

    def _in_full(self, ctx: click.Context, argument: str) -> str:
        name, equals, value = argument.partition("=")
        flags = [flag for flag in _JUDGE_FLAGS if len(name) > 2 and flag.startswith(name)]
        if not flags or name in flags:
            return argument
        if len(flags) > 1:
            raise click.UsageError(f"{name} is ambiguous: it could be {', '.join(flags)}", ctx)
        return flags[0] + equals + value


def command_of(tool: str) -> click.Command:
    if tool in (tools := {"assemble3": assemble3, "gpfn3_package_main": gpfn3_package_main}):
        return tools[tool]
    from vsm.cli.judge import judge

    assert judge.callback
    callback = partial(judge.callback, stands_in=True)
    return _Abbreviating(tool, callback=callback, params=judge.params, help=judge.help)


def main(tool: str, arguments: list[str]) -> None:
    run_process(lambda: invoke(command_of(tool), tool, arguments))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
