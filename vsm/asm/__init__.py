"""Text to machine words and back: parse, check, encode, decode, print."""
