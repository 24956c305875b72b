"""Fuseway runs flows that nobody watches."""

__version__ = "0.1.0"
