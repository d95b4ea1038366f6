"""The compiler's side of the machine form: blocks whose addresses are relative to buffers."""
