"""What looks at neighbouring statements: hazards, warnings for boards, and time."""
