"""The ports of a kernel: those whose places are given before the passes, and all after them."""

from collections import Counter
from typing import NamedTuple

from vsm.arith.lanes import Array
from vsm.compiler import ports
from vsm.compiler.front.function import Function
from vsm.compiler.layout.placement import Placement
from vsm.compiler.layout.steps import Fetch, ShardedGraph
from vsm.compiler.link.routines import cells
from vsm.compiler.machine.arena import Arena
from vsm.compiler.options import Options
from vsm.compiler.ports import Port
from vsm.compiler.tensor.builder import numpy_type
from vsm.compiler.tensor.form import Node
from vsm.compiler.tensor.fusion import FusedGraph, parts_of
from vsm.compiler.tile.form import TileProgram
from vsm.optimizer.analysis.regions import Range
from vsm.text.diagnostics import printable


class Interface(NamedTuple):
    inputs: list[Port]
    constants: list[tuple[Port, Array]]
    outputs: list[Port]

    @classmethod
    def given(cls, function: Function, options: Options, arenas: dict[str, Arena]) -> "Interface":
        """Takes from `arenas` the ranges of the ports that have layouts."""
        count, carry = len(function.inputs), options.carry
        own = [*function.inputs, *function.outputs[carry:]]
        own = ports.with_bases([x.row_major() if options.layout else x for x in own], arenas)
        inputs, results = own[:count], own[:carry] + own[count:]
        outputs = [x._replace(name=y.name) for x, y in zip(results, function.outputs, strict=True)]
        ports.check_apart(inputs if options.keeps_inputs else [], outputs)
        return cls(inputs, [], outputs)

    def placed(self, graph: ShardedGraph, program: TileProgram) -> "Interface":
        """With the layouts and the addresses that the passes chose, and with the constants."""

        def placed(port: Port, own: Placement) -> Port:
            assert program.addresses is not None
            start = program.addresses[own.buffer] + own.layout.base
            return port._replace(layout=port.layout or own.layout.at(start))

        constants = [
            (placed(Port(f"constant {k}", numpy_type(node.dtype), node.shape), own), node.detail)
            for k, (node, own) in enumerate(graph.constants)
        ]
        inputs = [*map(placed, self.inputs, graph.inputs)]
        return Interface(inputs, constants, [*map(placed, self.outputs, graph.outputs)])

    @property
    def ports(self) -> list[Port]:
        return [*self.inputs, *(port for port, _ in self.constants), *self.outputs]

    @property
    def comments(self) -> str:
        return "".join(f"# {printable(str(port))}\n" for port in self.ports)

    def live_out(self, keeps_inputs: bool) -> list[Range]:
        kept = self.ports[0 if keeps_inputs else len(self.inputs) :]
        return [cells(port.place.place, port.place.footprint) for port in kept]


def elements_in_dram(fused: FusedGraph, sharded: ShardedGraph) -> Counter[Node]:
    """For the node of each port, how many must come from DRAM or go there."""
    made = {node for step in fused.steps for node, _ in parts_of(step)}
    fetched = {x.table.buffer: x.node.size for _, x in sharded.steps if isinstance(x, Fetch)}
    nodes = *fused.graph.inputs, *(node for node, _ in sharded.constants), *fused.graph.results
    found = Counter[Node]()
    for node, port in zip(nodes, sharded.ports, strict=True):
        if port.place == "d":
            found[node if node in made else node.base] += fetched.get(port.buffer, node.size)
    return found
