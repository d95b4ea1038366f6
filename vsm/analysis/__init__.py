"""Tools that look at a whole program: trace, debugger, profile, scheduler."""
