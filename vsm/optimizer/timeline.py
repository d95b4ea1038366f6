"""Steps being filled. Each chain goes to the earliest steps that can take it, holes included."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from vsm import isa
from vsm.isa import REACH
from vsm.optimizer.chains import Bundle, Chain
from vsm.optimizer.dependences import forwarding_form
from vsm.optimizer.nodes import Form, Node, steps_between
from vsm.syntax import coissue

_MARGIN = 2 * (REACH + 1)
_PROBES = 96  # holes that a chain tries before it goes to the end; this keeps the time linear


class Timeline:
    """A step that forwarding passes over is `held`: it becomes a nop, or gets `noforward`."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.times = [0] * len(nodes)
        self.forms = [node.form for node in nodes]  # with forwarding put in
        self.length = 0
        self.claims: list[coissue.Claims] = []
        self.members: list[tuple[Form, ...]] = []
        self.updating: list[bool] = []
        self.held: list[bool] = []
        self.busy: defaultdict[str, bytearray] = defaultdict(lambda: bytearray(len(self.held)))
        self._undo: list[tuple[Any, int, Any]] = []

    def fill(self, chains: Iterable[Chain]) -> bool:
        """False if a run of `l2bmdars` cannot be kept together."""
        if not all(map(self._place, chains)):
            return False
        self._delay_waits()
        return True

    def _grow(self, size: int) -> None:
        if size > len(self.held):
            more = max(size, 2 * len(self.held)) - len(self.held)
            self.claims += [{}] * more
            self.members += [()] * more
            self.updating += [False] * more
            self.held += [False] * more
            for steps in self.busy.values():
                steps += bytes(more)

    def _set(self, array: Any, index: int, value: Any) -> None:
        self._undo.append((array, index, array[index]))
        array[index] = value

    def _ready(self, bundle: Bundle, first: int = 1 << 62) -> int:
        """The earliest step that dependences allow, not counting those on node `first` or later."""
        times, index = self.times, bundle[0].index
        return max(
            (
                times[each.number] + steps
                for node in bundle
                for each, steps in node.after.items()
                if each.number < first and not (each.index == index and each in bundle)
            ),
            default=0,
        )

    def _place(self, chain: Chain) -> bool:
        bundles, end = chain.bundles, self.length
        self._grow(end + _MARGIN * (len(bundles) + 2))
        # Start late enough that no forwarded value has to wait long.
        start = max(
            self._ready(bundle, chain.number) - REACH * k for k, bundle in enumerate(bundles)
        )
        start = max(start, self._ready(bundles[0]))
        first = bundles[0][0].form.expressions
        busy = self.busy[first[0].unit if first else ""]
        for probe in range(_PROBES + _MARGIN + 1):
            start = busy.find(0, start if probe != _PROBES else max(start, end - REACH - 1))
            clear = start > end + REACH
            delay = self._attempt(bundles, start, clear)
            if not delay:
                self._undo.clear()
                last = max(self.times[b[0].number] + b[0].takes_step for b in bundles)
                self.length = max(self.length, last)
                return True
            for array, index, value in reversed(self._undo):
                array[index] = value
            self._undo.clear()
            if clear:
                break
            start = min(start + delay, end + REACH + 1)
        return False

    def _attempt(self, bundles: list[Bundle], start: int, clear: bool) -> int:
        """Places the bundles from `start` on. Returns 0, or how much later to try again.

        Where the steps are `clear`, the bundles go one after the other, which cannot fail.
        """
        if not self._put(bundles[0], start):
            return 1
        previous = start
        for bundle in bundles[1:]:
            earliest = max(self._ready(bundle), previous + 1 if clear else start)
            latest = max(earliest, previous) + REACH + 1
            for node in bundle:
                if node.follows:
                    earliest = max(earliest, self.times[node.follows.number] + 1)
                    latest = min(latest, self.times[node.follows.number] + 1)
                if node.links and not clear:
                    latest = min(
                        latest, max(previous, self.times[node.links[0].number]) + REACH + 1
                    )
            time = next((t for t in range(earliest, latest + 1) if self._put(bundle, t)), None)
            if time is None:
                return max(1, earliest - latest)
            previous = max(previous, time)
        return 0

    def _reaches(self, source: int, time: int) -> bool:
        """Whether a value forwarded from step `source` can still be there in step `time`."""
        return source < time and not self.held[source] and not any(self.updating[source + 1 : time])

    def _put(self, bundle: Bundle, time: int) -> bool:
        source = None
        for node in bundle:
            if (node.updates and self.held[time]) or (node.held and self.updating[time]):
                return False
            for link in node.links:
                if source not in (None, self.times[link.number]):
                    return False
                source = self.times[link.number]
        if source is not None and not self._reaches(source, time):
            return False
        forms = [node.form for node in bundle]
        claims = self._fit(forms, time)
        if claims is None:
            for candidate in self._sources(bundle, time) if source is None else (source,):
                forms = [self._forwarding(node, candidate) for node in bundle]
                if (claims := self._fit(forms, time)) is not None:
                    source = candidate
                    break
            else:
                return False
        self._commit(bundle, forms, claims, time)
        if source is not None:
            self._set(self.updating, source, True)
            for passed in range(source + 1, time):
                self._set(self.held, passed, True)
        return True

    def _sources(self, bundle: Bundle, time: int) -> list[int]:
        """The steps that wrote an input and could forward it, the nearest first."""
        written = {self.times[each.number] for node in bundle for each in node.sources.values()}
        return sorted(
            (t for t in written if time - t <= REACH and self._reaches(t, time)), reverse=True
        )

    def _forwarding(self, node: Node, source: int) -> Form:
        writers = node.sources.items()
        return forwarding_form(
            node,
            {k: (n, self.forms[n.number]) for k, n in writers if self.times[n.number] == source},
        )

    def _fit(self, forms: list[Form], time: int) -> coissue.Claims | None:
        """The claims of the step with these added, if that breaks no rule."""
        claims: coissue.Claims | None = self.claims[time]
        for form in forms:
            for distance in range(1, REACH + 1):
                for other in self.members[time - distance] if distance <= time else ():
                    if other.writes & form.reads and steps_between(other, form) > distance:
                        return None
                for other in self.members[time + distance] if form.expressions else ():
                    if form.writes & other.reads and steps_between(form, other) > distance:
                        return None
            claims = claims if claims is None else coissue.merged(claims, form.claims)
        return claims

    def _commit(self, bundle: Bundle, forms: list[Form], claims: coissue.Claims, time: int) -> None:
        self._set(self.claims, time, claims)
        for node, form in zip(bundle, forms, strict=True):
            self.times[node.number], self.forms[node.number] = time, form
            if node.takes_step:
                self._set(self.members, time, (*self.members[time], form))
            if node.updates or node.held:
                self._set(self.updating if node.updates else self.held, time, True)
            for expression in form.expressions:
                self._set(self.busy[expression.unit], time, 1)

    def _delay_waits(self) -> None:
        """An early wait costs no word, but on a board it would stall work that need not wait."""
        latest = [self.length - 1] * len(self.nodes)
        for node in reversed(self.nodes):
            if (
                node.has(isa.WAIT)
                and not node.barrier
                and not any(n.index == node.index for n in node.after)
            ):
                self.times[node.number] = max(self.times[node.number], latest[node.number])
            for each, steps in node.after.items():
                latest[each.number] = min(latest[each.number], self.times[node.number] - steps)
