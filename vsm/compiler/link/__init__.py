"""From the tile form to statements: optimise each block once, unroll the loops, and synchronise."""
