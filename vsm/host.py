"""The host's transfers, after `mnc2_send` and `mnc2_recv` of open-mncore2-sdk.

The host reaches only the PDM of group 0, counts in bytes and moves whole long words. A transfer
that is refused leaves the words and the tags as they were.
"""

from collections.abc import Callable
from typing import Any

from vsm.arch import PLACES
from vsm.arith.lanes import Array
from vsm.engine.state import State
from vsm.tensors import arguments, memories
from vsm.tensors.dtypes import Dtype, as_array, dtype_named
from vsm.text.diagnostics import Diagnostic, RunError, counted

_LONG_WORD = 8  # bytes
_PDM_BYTES = _LONG_WORD * PLACES["p"].size


def _address(offset: int, count: int, element: Dtype) -> int:
    """The long word at which a transfer of `count` elements starts."""
    offset, size = arguments.whole("offset", offset, least=0), count * element.width // 8
    if offset % _LONG_WORD:
        raise ValueError(f"`offset` counts bytes and is a multiple of {_LONG_WORD}, not {offset}")
    if not size or size % _LONG_WORD:
        raise ValueError(
            f"a transfer is one or more long words of {_LONG_WORD} bytes, "
            f"not {counted(size, 'byte')} ({counted(count, element.name)})"
        )
    if offset + size > _PDM_BYTES:
        raise ValueError(
            f"{size:,} bytes from offset {offset:,} do not lie within the {_PDM_BYTES:,} of PDM"
        )
    return offset // _LONG_WORD


def send(state: State, values: Any, dtype: str | None, offset: int, tag: int) -> None:
    array, element = as_array(values, dtype)
    address = _address(offset, array.size, element)
    memories.set_values(state, "PDM", address, array.ravel(), "n0", element.name)
    if tag:
        state.signal(tag)


def receive(
    state: State, count: int, dtype: str, offset: int, tag: int, finish: Callable[[int], None]
) -> Array:
    """`finish` completes an MV with the tag, if one is still in flight."""
    address = _address(offset, arguments.whole("count", count, least=1), dtype_named(dtype))
    if tag and not state.unreceived[tag]:
        finish(tag)
    if tag:
        _wait(state, tag)
    return memories.get(state, "PDM", address, count, "n0", dtype)[1]


def _wait(state: State, tag: int) -> None:
    """Takes one completion of the tag. A `wait` of the PEs has not used it up for the host."""
    if not state.unreceived[tag]:
        message = f"this receive never ends: no transfer with tag i{tag:02x} is left to receive"
        advice = "first run the kernel whose MV carries the tag; with `tag=0` nothing is waited for"
        raise RunError(Diagnostic("R7", message, "<machine>", help=advice))
    state.unreceived[tag] -= 1
    # If the PEs have left the waiting to the host, the tag is now free for the next kernel.
    if left := min(state.finished.pop(tag, 0), state.unreceived[tag]):
        state.finished[tag] = left
