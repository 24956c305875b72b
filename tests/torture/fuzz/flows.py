"""Flow, settings and test files, with their expressions."""

from contextlib import suppress
from pathlib import Path

from fuseway.engine.data.errors import StepError
from fuseway.engine.data.values import to_value
from fuseway.engine.expressions.plain_scope import PlainScope
from fuseway.engine.flows import lint
from fuseway.engine.flows.loader import Site, load_flow
from fuseway.engine.reading.document import InvalidDocument, decode
from fuseway.engine.settings.workspace import Settings, load_settings
from fuseway.testing.cases import load_suite

ROOT = Path(__file__).parents[3]


def check(data):
    for load in (load_settings, load_suite) if data[:1] == b"#" else ():
        with suppress(InvalidDocument):
            load(decode(data))
    with suppress(InvalidDocument):
        flow = load_flow(decode(data), "fuzzed", Site(Settings()))
        lint.Linter([flow], Site(Settings(public_url="https://a.test")), bool, str).warnings(flow, decode(data))
        for template in (template for step in flow.all_steps() for _, template in step.templates()):
            with suppress(StepError):
                to_value(template.render(PlainScope({"input": {"qty": 3, "price": 1.5, "lines": [{"net": "1"}]}}, 0)))


def samples():
    return [file.read_bytes() for folder in ("examples", "cli") for file in (ROOT / folder).rglob("*.yaml")]
