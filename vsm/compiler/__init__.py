"""From numpy functions to statements."""
