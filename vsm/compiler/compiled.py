"""What the passes leave: the program after each of them, and the kernel's text and places."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from vsm.arith.lanes import Array
from vsm.compiler.ports import Port
from vsm.compiler.report import Work


class Form(Protocol):
    def verify(self) -> None:
        """Raises an exception if it breaks a rule of its form."""


@dataclass(frozen=True, repr=False)
class Stage:
    """The program after one pass."""

    name: str
    seconds: float
    form: Form

    @cached_property
    def text(self) -> str:
        return str(self.form)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Stage {self.name}: {self.seconds:.2f} s>"


class Compiled(NamedTuple):
    source: str
    inputs: list[Port]
    constants: list[tuple[Port, Array]]
    outputs: list[Port]
    groups: list[Work]
    owners: list[int]  # for each statement, its group
    stages: list[Stage]
    scratch: dict[str, range]  # the addresses of PDM and DRAM that it may overwrite
