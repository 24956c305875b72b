"""The quick reading of YAML against ruamel's own parser, and the builder's edits of any text that can be read."""

from contextlib import suppress
from random import Random
from unittest.mock import patch

from fuseway.engine.editing.operations import Operation, edit, read_source
from fuseway.engine.editing.outline import lists_of_steps, steps_in
from fuseway.engine.editing.source import CannotEdit, at
from fuseway.engine.reading import quick_yaml
from fuseway.engine.reading.document import InvalidDocument
from support.documents import outcome

WORDS = [b": ", b"- ", b"\n  ", b" # ", b"|+\n", b">-\n", b"\r\n", b"&a ", b"*a", b"<<: ", b"? ", b"steps:", b"then:"]


def _edit(text, random):
    written = at(read_source(text).value, ("steps",))
    path = random.choice([*steps_in(written)] or [()])
    to = (*random.choice([*dict(lists_of_steps(written))] or [()]), 0)
    op = random.choice(("insert", "move", "copy", "delete", "set", "remove", "add_trigger"))
    kind = "webhook" if op == "add_trigger" else "if"
    return edit(text, Operation(op=op, path=path, to=to, kind=kind, key=("id",), value="a: b"))[0]


def check(data):
    text, edited = data.decode(errors="replace"), None
    with suppress(CannotEdit, InvalidDocument):
        edited = _edit(text, Random(data))
    if edited is not None:
        read_source(edited)
    if not quick_yaml.compose(text):
        return False
    quickly = outcome(text)
    with patch.object(quick_yaml, "compose", lambda _: None):
        assert outcome(text) == quickly
    return True


def samples():
    return [
        b"on: webhook\nsteps:\n  - set: {a: 1}  # one\n  - break\n",
        b"steps: [{id: a, if: b, then: [return: 'c']}]",
        b"steps:\r\n- render: |\r\n    text\r\n- &a {wait: 1s}\r\n- *a\r\n",
        b'steps:\n  - parallel:\n      a:\n        - fail: "no"\n      b: []\n',
    ]
