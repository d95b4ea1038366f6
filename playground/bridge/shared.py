"""What every method shares. It imports no numpy, so that the editor starts without."""

from collections.abc import Collection, Sequence
from typing import Any

NAME = "program.vsm"
Json = dict[str, Any]


def table(
    header: Sequence[str], rows: Sequence[Sequence[str]], marked: Collection[tuple[int, int]] = ()
) -> Json:
    """`marked` holds the row and column of each cell that stands out."""
    return {"header": header, "rows": rows, "marked": sorted(marked)}
