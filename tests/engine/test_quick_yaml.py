"""libyaml gives the values, lines and errors that the parser in Python gives."""

import random
from pathlib import Path

from fuseway.engine.reading import quick_yaml
from support.documents import outcome

EXAMPLES = [file.read_text() for file in Path(__file__).parents[2].glob("examples/**/*.yaml")]
OPENINGS = ["", "a: ", "a: [", "a: {", "- ", "a: |\n", "a: >\n ", 'a: "']
PIECES = [
    *":-?[]{},#|>'\"\\\n\t &*!%a1é😀\xa0\x85\u2028~",
    ": ",
    "- ",
    "\n  ",
    "b: ",
    " #",
    "|+\n",
    "\r\n",
    "no",
    "1e3",
]


def test_both_parsers_read_alike(monkeypatch):
    pick = random.Random(1)
    texts = [pick.choice(OPENINGS) + "".join(pick.choices(PIECES, k=5)) + pick.choice(']}\n"') for _ in range(3000)]
    texts += [*EXAMPLES, "a: >\n \n  b", "a: {b:}", "a: [?b]", "[" * 100_000]
    texts = list(filter(quick_yaml.compose, texts))
    assert len(texts) > 300 and len(set(texts) & set(EXAMPLES)) > len(EXAMPLES) * 0.9
    quickly = list(map(outcome, texts))
    monkeypatch.setattr(quick_yaml, "compose", lambda _: None)
    assert list(map(outcome, texts)) == quickly
