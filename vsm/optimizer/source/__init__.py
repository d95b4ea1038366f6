"""What only the commands need: source text in and out, and the check by emulation."""
