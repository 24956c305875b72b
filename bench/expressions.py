"""How long each expression that is built to exhaust time or memory takes to fail, with the budget of a run."""

import time

from fuseway.engine.data.errors import StepError
from fuseway.engine.expressions import compile_expression
from fuseway.engine.expressions.plain_scope import PlainScope
from fuseway.engine.expressions.work import BUDGET
from support.exhausting import EXHAUSTING


def seconds_to_fail(text):
    template, began = compile_expression(text), time.monotonic()
    try:
        template.render(PlainScope({}, 0, budget=BUDGET))
    except StepError:
        return time.monotonic() - began
    raise AssertionError(f"{text} did not fail")


print(f"The slowest of {len(EXHAUSTING)}:")
for seconds, text in sorted(((seconds_to_fail(text), text) for text in EXHAUSTING), reverse=True)[:5]:
    print(f"{seconds:.2f} s  {text}")
