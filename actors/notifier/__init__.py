"""Sends the emails and chat messages that wait in the outbox."""

from .actor import Notifier

__all__ = ["Notifier"]
