"""The lowered form: what a statement reads, computes and writes, said once.

`lower` turns a statement into ops, and `stream` a program. Engines run ops; the rules, the
optimiser and the tracer ask `effects` about them. None of those knows an opcode. No numpy here.
"""
