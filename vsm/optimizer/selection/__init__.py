"""Instruction selection: other instructions that give the same bits.

`rules.py` is the table. Its rules map a term (`terms.py`) to equal terms, and know nothing of
blocks: `rewrites/instruction_selection.py` applies them. The compiler also takes its sequences for
constants, factors and divisors from here.
"""
