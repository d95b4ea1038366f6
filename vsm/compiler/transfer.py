"""Moves a kernel's arrays to and from a machine, and knows whether the machine still has them."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any
from uuid import uuid4

from vsm.arith.lanes import Array
from vsm.compiler.compiled import Compiled
from vsm.compiler.ports import Port
from vsm.engine import cells
from vsm.engine.state import State
from vsm.ir.spaces import BASES
from vsm.machine import Machine
from vsm.tensors import memories
from vsm.tensors.image import Image
from vsm.tensors.layout import MEMORIES, parse_layout
from vsm.tensors.ownership import SCRATCH, USER, Claim, Effects
from vsm.tensors.placement import Placement
from vsm.text.diagnostics import blaming


def _image(port: Port) -> Image:
    layout = port.place
    return Image(parse_layout(str(layout)), layout.shape or (1,), port.element, layout.base)


def _placement(port: Port) -> Placement:
    layout = port.place
    return Placement(parse_layout(str(layout)), layout.shape or (1,), port.element, layout.address)


def _loss(machine: Machine, port: Port, claim: Claim) -> str:
    was = "has been overwritten" if machine._ownership.owners(claim) else "was never written"
    return f"`{port.name}` {was}"


def _store_all(state: State, stores: Sequence[cells.Store]) -> None:
    for each in stores:
        cells.write(state, each)


class Transfer:
    """`keeps_inputs`: the program leaves them as they are, and sets the base registers itself."""

    def __init__(self, compiled: Compiled, carry: int, keeps_inputs: bool) -> None:
        self.compiled, self.keeps_inputs = compiled, keeps_inputs
        self._image = cache(_image)
        ports, own = [*compiled.inputs, *(port for port, _ in compiled.constants)], uuid4().hex
        self._claims = [self._claim(port, f"{own} {k}") for k, port in enumerate(ports)]
        scratch = [Claim.whole(place, SCRATCH) for place in MEMORIES.values() if place not in "pd"]
        scratch += [
            Claim(x, span.start, span.stop, SCRATCH) for x, span in compiled.scratch.items()
        ]
        results = tuple(self._claim(port, own) for port in compiled.outputs[carry:])
        self._effects = Effects(tuple(scratch), tuple(self._claims) * keeps_inputs, results)
        claims = *self._claims[:carry], *results
        self._results = {x.name: y for x, y in zip(compiled.outputs, claims, strict=True)}

    @staticmethod
    def _claim(port: Port, name: str) -> Claim:
        layout = port.place
        return Claim(
            layout.place, layout.base, layout.base + layout.extent, USER if port.is_given else name
        )

    def _is_held(self, machine: Machine, port: Port, claim: Claim) -> bool:
        owners = machine._ownership.owners(claim)
        return bool(owners) and owners <= {claim.owner, *[USER] * port.is_known}

    def _storing(self, state: State, port: Port, values: Any) -> Callable[[], object]:
        """Checks the values and the room for them, and gives the function that stores them."""
        array = port.checked(values)
        if port.is_given:
            return partial(_store_all, state, list(_placement(port).stores(array)))
        image = self._image(port)
        bits = image.encoded(array)
        image.reserve(state)
        return partial(image.write, state, bits)

    @blaming("<machine>")
    def write(self, machine: Machine, arrays: Sequence[Any]) -> None:
        """All or nothing. Constants that the machine still has are not written again."""
        inputs = zip(self.compiled.inputs, arrays, strict=True)
        state, writes, claims = machine._state, [], []
        for k, (port, values) in enumerate((*inputs, *self.compiled.constants)):
            is_held = self._is_held(machine, port, self._claims[k])
            if values is None and not is_held:
                lost = _loss(machine, port, self._claims[k])
                raise ValueError(f"None stands for what the machine has, but {lost}")
            if values is not None and not (is_held and k >= len(arrays)):
                writes.append(self._storing(state, port, values))
                claims.append(self._claims[k])
        for write in writes:
            write()
        for number, lm in enumerate(BASES):  # the contest starts with zeros there
            if not self.keeps_inputs and lm in state.context.based:
                memories.set_values(state, f"BAR{number}", 0, 0, "", "UInt")
        machine._ownership = machine._ownership.after(*claims).knowing(
            self.compiled.source, self._effects
        )

    @blaming("<machine>")
    def read(self, machine: Machine, port: Port) -> Any:
        """The user's own program may have made the result: it can be this one, edited."""
        state, claim = machine._state, self._results[port.name]
        owners = machine._ownership.owners(claim)
        if not owners or not owners <= {claim.owner, USER}:
            raise ValueError(f"{_loss(machine, port, claim)}; run the kernel first")
        values: Array
        if port.is_given:
            values = _placement(port).gather(partial(cells.read, state))
        else:
            values = self._image(port).read(state)
        return port.native(values)
