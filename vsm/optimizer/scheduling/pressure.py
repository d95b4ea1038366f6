"""The resource bound: the steps that each unit and port needs, in any order of a block."""

from collections import Counter

from vsm.optimizer.scheduling.dependences import forwarding_form
from vsm.optimizer.scheduling.nodes import CodeNode


def pressures(nodes: list[CodeNode]) -> Counter[str]:
    """By the parts of `coissue`.

    Uses of a port share a step only if they set it alike and come from different units. A read that
    forwarding could replace does not count.
    """
    steps: Counter[str] = Counter()
    shared: dict[tuple[str, object], Counter[str]] = {}
    for node in nodes:
        sources = {position: writer.form for position, writer in node.sources.items()}
        unavoidable = {(claim.part, claim.value) for claim in forwarding_form(node, sources).claims}
        for part, value in dict.fromkeys((claim.part, claim.value) for claim in node.form.claims):
            if value is None:
                steps[part] += 1
            elif (part, value) in unavoidable:
                shared.setdefault((part, value), Counter())[node.form.units[0]] += 1
    for (part, _), by_unit in shared.items():
        steps[part] += max(by_unit.values())
    return steps
