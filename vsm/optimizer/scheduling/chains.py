"""The units that the list scheduler places, and their priority order.

A forwarded result lasts only until the next step that updates, so nodes tied by forwarding must be
placed together, with whatever has to run between them. Such a *chain* is a strongly connected
component of the dependence graph with each tie also reversed. Chains form an acyclic graph.
"""

import heapq
from collections.abc import Callable, Iterator

from vsm.optimizer.scheduling.dependences import latencies
from vsm.optimizer.scheduling.nodes import CodeNode, by_statement

Bundle = list[CodeNode]  # nodes that share a step


class Chain:
    """Bundles that are tied by forwarding, with whatever must run between them."""

    __slots__ = "bundles", "number", "successors", "waits_for"

    def __init__(self, bundles: list[Bundle]) -> None:
        self.bundles = bundles
        self.number = bundles[0][0].number
        self.successors: list[Chain] = []
        self.waits_for = 0


def _components(edges: list[list[int]]) -> Iterator[list[int]]:
    """The strongly connected components (Tarjan), without recursion."""
    low, finished = [0] * len(edges), len(edges) + 1
    stack: list[int] = []
    for root in range(len(edges)):
        if low[root]:
            continue
        stack.append(root)
        low[root] = len(stack)
        path = [(root, len(stack), iter(edges[root]))]
        while path:
            vertex, depth, targets = path[-1]
            for target in targets:
                if not low[target]:
                    stack.append(target)
                    low[target] = len(stack)
                    path.append((target, len(stack), iter(edges[target])))
                    break
                low[vertex] = min(low[vertex], low[target])
            else:
                path.pop()
                if low[vertex] == depth:
                    component, stack[depth - 1 :] = stack[depth - 1 :], []
                    for member in component:
                        low[member] = finished
                    yield component
                else:
                    low[path[-1][0]] = min(low[path[-1][0]], low[vertex])


def _split(members: list[CodeNode]) -> Iterator[Chain]:
    """Cuts a component, in program order, wherever no tie crosses."""
    bundles = list(by_statement(members))
    end, reach = len(bundles), members[-1].index
    for position in reversed(range(len(bundles))):
        index = bundles[position][0].index
        reach = min(reach, index, *(tie.index for node in bundles[position] for tie in node.ties))
        if reach == index:
            yield Chain(bundles[position:end])
            end = position


def chains(nodes: list[CodeNode]) -> list[Chain]:
    edges = [[earlier.number for earlier in node.after] for node in nodes]
    for node in nodes:
        for tie in node.ties:
            edges[tie.number].append(node.number)
    # Components come with their dependences first, and so do the chains of each.
    found = [
        chain
        for component in _components(edges)
        for chain in reversed(list(_split([nodes[number] for number in sorted(component)])))
    ]
    owner = {node: chain for chain in found for bundle in chain.bundles for node in bundle}
    for chain in found:
        earlier = {
            owner[each] for bundle in chain.bundles for node in bundle for each in node.after
        } - {chain}
        chain.waits_for = len(earlier)
        for other in earlier:
            other.successors.append(chain)
    return found


def heights(nodes: list[CodeNode], found: list[Chain]) -> dict[Chain, int]:
    """For each chain, the least steps from its start to the end of the block."""
    of_node, of_chain = [0] * len(nodes), dict.fromkeys(found, 0)
    for chain in reversed(found):
        for bundle in reversed(chain.bundles):
            height = max(of_node[node.number] for node in bundle)
            of_chain[chain] = max(of_chain[chain], height)
            for node in bundle:
                for each, steps in latencies(node):
                    of_node[each.number] = max(of_node[each.number], height + steps)
    return of_chain


def in_order(found: list[Chain], urgency: Callable[[Chain], float]) -> Iterator[Chain]:
    """Each chain after those it depends on; of the ready ones, the most urgent first."""
    waiting = {chain: chain.waits_for for chain in found}
    ready = [(-urgency(chain), chain.number, chain) for chain in found if not chain.waits_for]
    heapq.heapify(ready)
    while ready:
        chain = heapq.heappop(ready)[2]
        yield chain
        for later in chain.successors:
            waiting[later] -= 1
            if not waiting[later]:
                heapq.heappush(ready, (-urgency(later), later.number, later))
