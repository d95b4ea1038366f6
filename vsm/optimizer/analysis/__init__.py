"""What is known about a block: liveness, value numbers, memory regions and hazards."""
