"""Text into statements and back, with the rules that concern one line."""
