"""`vsm lsp`."""

from importlib.util import find_spec

import click

from vsm.cli import options
from vsm.cli.main import BAD_INPUT


@click.command()
@options.mode
@click.option("--hardware", is_flag=True, help="Also give the warnings of `vsm check --hardware`.")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some clients add it
@click.pass_context
def lsp(ctx: click.Context, mode: str, hardware: bool) -> None:
    """Serve an editor by the Language Server Protocol, on stdin and stdout."""
    if not find_spec("pygls"):
        message = "error: `vsm lsp` needs the editor extra: pip install 'mncore-vsm[editor]'"
        click.echo(message, err=True)
        ctx.exit(BAD_INPUT)
    from vsm.lsp.analysis import Settings
    from vsm.lsp.server import serve

    serve(Settings(mode, hardware))
