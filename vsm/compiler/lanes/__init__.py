"""Lane-wise operations, as short sequences of statements on named values."""
