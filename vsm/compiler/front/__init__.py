"""The front end: from a numpy function to the tensor form.

`traced` has the stand-in for an array, and the table of what each numpy function does to it. The
modules below fill that table, most of it with plain numpy on such stand-ins.
"""

from vsm.compiler.front import (  # noqa: F401
    assembly,
    assignment,
    indexing,
    lookups,
    mathematics,
    products,
    reductions,
    ufuncs,
    views,
)
