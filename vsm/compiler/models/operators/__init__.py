"""Each ONNX operator as a few lines of numpy, which run on real arrays as on traced ones."""

from vsm.compiler.models.operators import arithmetic, movement, network, reductions
from vsm.compiler.models.operators.table import OPERATORS, Operator, lookup

__all__ = ["OPERATORS", "Operator", "arithmetic", "lookup", "movement", "network", "reductions"]
