"""The part of a statement that follows from problem.toml, so that the two cannot disagree."""

from collections.abc import Iterator

from vsm.arch import PLACES
from vsm.problems.folder import Settings, TensorSpec
from vsm.tensors.wording import copies_text, element_text
from vsm.text.diagnostics import counted

_KINDS = {"signed": "integer", "unsigned": "unsigned integer", "float": "float", "string": "code"}


def _values(spec: TensorSpec, is_input: bool) -> str:
    if is_input:
        whole = "whole numbers " * (spec.whole and spec.dtype.kind == "float")
        return f"{whole}from {spec.range[0]:,} to {spec.range[1]:,}"
    bounds = [f"{spec.atol:g}"] * bool(spec.atol)
    bounds += [f"{spec.rtol:g} of its size"] * bool(spec.rtol)
    return f"each within {' or '.join(bounds)}" if bounds else "exact"


def _item(spec: TensorSpec, number: int, is_input: bool) -> Iterator[str]:
    kind = f"{_KINDS[spec.dtype.kind]}{'s' * (spec.shape != (1,))} of {spec.dtype.width} bits"
    what = f"{' x '.join(map(str, spec.shape))} {kind} in {PLACES[spec.layout.place].title}"
    yield f"- **{spec.name}**, {'In' if is_input else 'Out'}({number}): {what}, " + (
        f"{_values(spec, is_input)}."
    )
    yield f"  {element_text(spec.name, spec.layout, spec.base)}."
    copies = copies_text(spec.layout, is_input)
    yield f"  The layout is `{spec.layout}`{f'; {copies}' * bool(copies)}."


def data_section(settings: Settings) -> str:
    lines = []
    for title, specs in ("Inputs", settings.inputs), ("Outputs", settings.outputs):
        items = [line for k, x in enumerate(specs) for line in _item(x, k, title == "Inputs")]
        lines += [f"## {title}", "", *items, ""] * bool(items)
    junk = "All other memory starts as junk: random bits, not zeros."
    waits = " An MV takes effect only when it is waited for." * settings.hardware
    lines.append(f"Par is {counted(settings.par, 'line')}. {junk}{waits}")
    return "\n".join(lines)
