"""The sharded graph in the making: its steps so far, and where every tensor lies."""

from collections.abc import Sequence

from vsm.compiler.layout import dram
from vsm.compiler.layout.placement import Placement
from vsm.compiler.layout.plan import Inventory, Plan
from vsm.compiler.layout.steps import Step
from vsm.compiler.tensor import form
from vsm.compiler.tensor.form import Graph, Node


class ShardedBuilder:
    def __init__(
        self, graph: Graph, inventory: Inventory, inputs: Sequence[Placement | None]
    ) -> None:
        self.graph, self.inventory = graph, inventory
        self.steps: list[tuple[int, Step]] = []
        self.owner = 0  # the fused step that new ones serve
        self.homes = {node: x for node, x in zip(graph.inputs, inputs, strict=True) if x}
        self.constants: list[tuple[Node, Placement]] = []
        self.aliases: dict[Node, Node] = {}  # for an input that the host reshapes, the reshape
        inventory.placements.update({node: [home] for node, home in self.homes.items()})

    def add(self, step: Step, node: Node, result: Placement) -> None:
        """A step that makes this node."""
        self.steps.append((self.owner, step))
        self.inventory.placements[node] = [result]

    def commit(self, plan: Plan) -> None:
        homes = {home.buffer for _, home in plan.homes}  # these need not wait for anything
        moves = sorted(plan.moves, key=lambda move: move.source.buffer not in homes)
        self.steps += [(self.owner, move) for move in moves]
        self.inventory.turn = plan.turn
        for node, added in plan.added.items():
            if node.op != form.CONSTANT or node not in dict(plan.homes):
                self.inventory.placements.setdefault(node, []).extend(added)
        for node, home in plan.homes:
            self._register(node, home)

    def _register(self, node: Node, home: Placement) -> None:
        """Each reader of a constant gets a copy of its own, in the layout that it likes."""
        if node.op == form.CONSTANT:
            self.constants.append((node, home))
        else:
            self.homes[node] = home

    def place(self, node: Node, home: Placement) -> None:
        """For an argument or a constant that has no layout yet."""
        self._register(node, home)
        self.inventory.placements[node] = [home]

    def inputs(self) -> list[Placement]:
        """Those that nothing has read get a place now."""
        nodes = [self.aliases.get(node, node) for node in self.graph.inputs]
        for node in (each for each in nodes if each not in self.homes):
            self.place(node, dram.by_default(node.shape, node.dtype.width))
        return [self.homes[node] for node in nodes]
