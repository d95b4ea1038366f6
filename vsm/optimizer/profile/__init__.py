"""Measures a program without running it. Start with `report.py`."""

from vsm.optimizer.profile.report import Profile, profile

__all__ = ["Profile", "profile"]
