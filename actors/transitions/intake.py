"""A message becomes a queued run."""

from ...engine.runs import Message
from ...storage import inputs
from ..commit import Commit


def accept(commit: Commit, message: Message) -> str:
    """Stores outside input, which its flow's actor has already queued."""
    commit.hub.catalog.get(message.flow)  # it may have been removed since the door looked
    commit.add(message.new_run())
    inputs.put(commit.tx, message.run, message.packed)
    commit.fresh_inputs[message.run] = message.packed
    return message.run
