"""What the page's worker calls. It holds no rule: it turns the library's results into JSON.

src/python/api.ts has the types of each method. Lines count from 1, and columns in characters.
"""

import json
from collections.abc import Callable
from importlib import import_module
from typing import Any

from vsm.text.clock import Tick
from vsm.text.diagnostics import Error, Problem


def call(method: str, arguments: str, tick: Tick | None = None) -> str:
    """`method` is a module and its function, as in "runs.judge". Each takes the tick first.

    Gives `{"value": ...}`, or `{"refusal": text}` for what a user has done wrong.
    """
    module, name = method.split(".")
    function: Callable[..., Any] = getattr(import_module(f"{__name__}.{module}"), name)
    try:
        return json.dumps({"value": function(tick, **json.loads(arguments))})
    except (Error, Problem) as refusal:
        return json.dumps({"refusal": str(refusal)})
