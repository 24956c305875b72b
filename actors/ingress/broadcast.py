"""Offers one input to several flows."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

from ...engine.data.errors import Refusal
from ...engine.triggers.inbound import InboundTrigger
from ..state.catalog import Deployed
from ..state.context import HostContext
from ..state.messages import Answer, Arrival
from ..transitions.intake.compose import compose
from . import offer
from .offer import check_open, hand_over


class Broadcast:
    """Answers with the runs. If every flow refuses, so does this.

    If only some do, their messages become dead letters: sending the input again would repeat it for the others.
    """

    def __init__(
        self, host: HostContext, inputs: Sequence[tuple[Deployed, Arrival, InboundTrigger | None]], answer: Answer
    ) -> None:
        check_open(host)
        composed = [compose(host.run_ids.new(one[1].at), *one) for one in inputs]
        self._host, self._answer = host, answer
        self.messages = [message for message, _ in composed]
        self._results: dict[int, Any] = {}
        self._lock = threading.Lock()
        self._keeping = False
        for index, (message, refusal) in enumerate(composed):
            if refusal:
                self._note(index, None, refusal)
            else:
                hand_over(host, message, partial(self._note, index))

    def _note(self, index: int, run: Any, error: Exception | None) -> None:
        with self._lock:
            self._results[index] = error or run
            if len(self._results) < len(self.messages):
                return
            errors = {index: result for index, result in self._results.items() if isinstance(result, Exception)}
            refusals = {index: error for index, error in errors.items() if isinstance(error, Refusal)}
            keep = 0 < len(refusals) == len(errors) < len(self.messages) and not self._keeping
            if keep:
                self._keeping = True
                for index in refusals:
                    del self._results[index]
        if keep:
            for index, refusal in refusals.items():
                offer.keep(self._host, self.messages[index], refusal, partial(self._note, index))
        elif errors:
            self._answer(None, errors[min(errors)])
        else:
            self._answer([self._results[index] for index in range(len(self.messages))], None)
