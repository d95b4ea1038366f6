"""Natural numbers (SDM 3.2)."""

from vsm.text import limits
from vsm.text.diagnostics import Problem


def natural(text: str, base: int = 10) -> int:
    """The value of the grammar's NATURAL, or of bare digits in `base`."""
    if len(text) > limits.NUMBER_DIGITS:
        raise Problem("L2", f"a number has at most {limits.NUMBER_DIGITS} digits")
    return int(text, 0 if base == 10 and text[1:2].isalpha() else base)
