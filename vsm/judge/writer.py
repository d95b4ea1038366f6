"""Writes testcases in the official format from arrays and layouts."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from vsm.core.chip import GROUPS, depth, location_name
from vsm.core.isa import PLACES
from vsm.core.source import INSERTION_MARKER, OUTPUT_MARKER
from vsm.emu.cells import ALL
from vsm.judge.dtypes import as_array
from vsm.judge.layout import parse_layout


@dataclass(frozen=True, eq=False)
class Tensor:
    """An input or an expected output of a testcase: values, and their place on the chip."""

    layout: str
    """Such as `((4:2), (2:1, 4_PE:1, 2_W:1))@LM0`."""
    values: Any
    """A numpy array, or a str for the Dtype `String`."""
    _: KW_ONLY
    base: int = 0
    """The first address: in words for LM and GRF, in long words elsewhere."""
    dtype: str | None = None
    """A Dtype such as `Half`. By default it follows the array."""
    atol: float = 0.0
    rtol: float = 0.0


def _string(codes: Sequence[int]) -> str:
    return (
        '"'
        + bytes(codes).decode("latin-1").encode("unicode_escape").decode().replace('"', '\\"')
        + '"'
    )


def _selectors(location: list[int], levels: int) -> list[str]:
    """`c` and `b` need an `n`, so such a line is repeated for each group."""
    given = [None if index == ALL else index for index in location[:levels]]
    if given[0] is None and any(index is not None for index in given[1:3]):
        return [location_name([group, *given[1:]]) for group in range(GROUPS)]
    return [location_name(given)]


def _block(tensor: Tensor, number: int, is_input: bool) -> Iterator[str]:
    layout = parse_layout(tensor.layout)
    values, dtype = as_array(tensor.values, tensor.dtype or layout.dtype)
    place, bits = PLACES[layout.place], dtype.encode(values)
    if is_input and place.kind == "pdm":
        raise ValueError("a testcase cannot load PDM")
    placement = layout.placement(values.shape, dtype, tensor.base, is_input)
    cells, words = placement.store(bits, dtype)
    stored = dtype.decode(dtype.unpack(words)).tolist()
    indices: list[dict[int, str]] = [{} for _ in stored]
    for row, lane, index in zip(
        placement.rows.tolist(), placement.lanes.tolist(), np.ndindex(values.shape), strict=True
    ):
        indices[row][lane] = f"[{','.join(map(str, index))}]"
    given = {"atol": tensor.atol, "rtol": tensor.rtol}
    if not all(value >= 0 for value in given.values()):
        raise ValueError("a tolerance is not negative")
    tolerances = "".join(
        f" {name}={float(value)!r}" for name, value in given.items() if value and not is_input
    )
    name = f"${'l' * (place.level != 'n')}{place.name}"
    yield f"# ======= {'In' if is_input else 'Out'}({number}): {layout} / {dtype.name} ======="
    for address, location, (high, low), lanes, listed in zip(
        cells.addresses.tolist(),
        cells.locations.tolist(),
        words.tolist(),
        stored,
        indices,
        strict=True,
    ):
        if max(listed) >= len(listed):
            raise ValueError("in a testcase, the elements of a long word fill its first lanes")
        literal = (_string if dtype.kind == "string" else repr)(lanes[: len(listed)])
        note = (
            f"{literal} / {dtype.name} @{','.join(listed[k] for k in sorted(listed))}{tolerances}"
        )
        for selector in _selectors(location, depth(place.level)):
            if not is_input:
                yield f"d getd {name}{address}{selector} 1 # expect={note}"
            elif place.kind == "dram":
                yield f"r {location[0]} {address:09X} 001 {high:08X}{low:08X} # values={note}"
            else:
                yield f"d set {name}{address}{selector} 1 {high:08X}{low:08X} # values={note}"


def testcase_text(inputs: Sequence[Tensor], outputs: Sequence[Tensor], suffix: str) -> str:
    if not outputs:
        raise ValueError("a testcase needs at least one output")
    lines = [line for k, tensor in enumerate(inputs) for line in _block(tensor, k, True)]
    lines += ["", INSERTION_MARKER, *suffix.splitlines(), OUTPUT_MARKER]
    lines += [line for k, tensor in enumerate(outputs) for line in _block(tensor, k, False)]
    return "\n".join(lines) + "\n"
