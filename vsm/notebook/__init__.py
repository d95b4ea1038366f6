"""Jupyter: the `%%vsm` cell magic."""
