"""List scheduling: a step for each expression, with forwarding, nops, tags and waits."""
