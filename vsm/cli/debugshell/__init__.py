"""The commands of `vsm debug`. Each is a function of a `session`, and its docstring is its help.

`shell` has their table, and turns a typed line into a call.
"""
