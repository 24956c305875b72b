"""The builder's edits of a flow's text."""

import random
import re
from collections import Counter

import pytest

from fuseway.engine.editing import forms, outline
from fuseway.engine.editing.merging import merged
from fuseway.engine.editing.operations import Operation, edit, read_source
from fuseway.engine.editing.source import CannotEdit, at

BLOCK = """\
# heading
description: 'Bills'   # beside
on:
  schedule:
    every: 5m  # often

steps:
  # about a
  - id: a
    http: "https://a.example/{{ input.id }}"  # short
  - id: guarded
    try:
      # about b
      - id: b
        notify:
          text: |
            One # of two

            Two
      - break

  -   if: 'input.n > 1'   # odd
      then:
      - set:
          x: 1  # one
          y: "2"
      else: []  # none
  - parallel:
      left:
        - return: >-
            folded
            text
      right:
# tail
limits: {failures_in_a_row: 2}
"""
BRACKETS = """\
on: [webhook]  # who
steps: [
  {id: a, http: {url: 'https://a.example', retry: 2}},  # first
  {id: guarded, try: [{set: {x: 1}}, return: 1, continue]},
  # between
  {for: "{{ input }}", do: []}
]
"""
ANCHORS = """\
on: webhook
steps:
- &first {id: a, wait: 1s}
- http: &call
    url: https://a.example  # shared
- try:
  - http: *call
  - http: {<<: *call, method: POST}
  - {id: b, fail: "no"}
"""
VALUES = [
    "word",
    "a: b # c",
    "{{ input['x'] }}",
    'it\'s "é"',
    "two\nlines\n",
    "007",
    "null",
    "",
    " x",
    "\u2028",
    5,
    True,
]


def some_operation(pick, flow):
    steps, triggers = outline.steps_in(flow.get("steps")), outline.triggers_in(flow.get("on"))
    where, body = pick.choice(list(outline.lists_of_steps(flow.get("steps"))))
    to = (*where, pick.randint(0, len(body)))
    op = pick.choice(["insert", "move", "move", "copy", "delete", "delete", "set", "set", "set", "remove", "add"])
    if op == "insert" or not steps:
        return Operation(op="insert", to=to, kind=pick.choice(["http", "try", "if", "parallel", "break", "set"]))
    path = pick.choice([*steps, *(triggers if op in ("delete", "set", "remove") else ())])
    kind, fields = forms.form_of(flow, path)
    if op == "add":
        op = {"try": "add_handler", "parallel": "add_branch"}.get(kind, "add_trigger")
        return Operation(op=op, path=path * (op != "add_trigger"), kind=pick.choice(["webhook", "schedule", "event"]))
    fields = [one for one in fields if one.key[:1] not in (("id",), ("parallel",))]
    if op == "remove" and (given := [one.key for one in fields if one.text and one.key not in ((), (kind,))]):
        return Operation(op=op, path=path, key=pick.choice(given))
    if op in ("set", "remove"):
        key = pick.choice([one for one in fields if one.text or pick.random() < 0.2] or fields).key
        return Operation(op="set", path=path, key=key, value=pick.choice([*VALUES, {"x": 1, "z": [2]}]))
    return Operation(op=op, path=path, to=to if op != "delete" else ())


def own_lines(source, operation):
    """The numbers of the lines that may change, by the loader's reckoning and not the editor's."""
    lines, text = source.document.lines, source.text.split("\n")

    def within(path):
        found = {line for inner, line in lines.items() if inner[: len(path)] == path}
        for inner in lines:
            if inner[: len(path)] == path and re.search(r"[|>]-?\r?$", text[lines[inner] - 1]):
                found |= set(range(lines[inner], min((n for n in lines.values() if n > lines[inner]), default=99)))
        return found

    def holding(path):  # where an empty list, a shorthand or a bracket's comma is written
        last = max(within(path), default=0)
        return {source.document.line(path)} | ({last} if re.search(r"[\]}]", text[last - 1]) else set())

    op, target = operation.op, (*operation.path, *operation.key)
    own = holding(operation.to[:-1]) if operation.to else set()
    if op == "add_trigger" or (op == "delete" and target[0] == "on"):
        return within(("on",))
    if op in ("move", "delete", "set", "remove"):
        own |= within(target) | holding(target[:-1]) | {source.document.line(target[:-2])} if operation.key else set()
        own |= within(target) | holding(target[:-1])
    if op == "remove":  # a map that is left empty goes too
        own |= {source.document.line(target[:depth]) for depth in range(len(operation.path), len(target))}
    if op == "move":
        top = lines[target]
        while text[top - 2].lstrip().startswith("#"):
            own.add(top := top - 1)
        own |= set(range(lines[target], max(within(target))))
    if op == "delete":
        own |= set(range(source.document.line(target), max(within(target), default=0)))
    if op in ("add_branch", "add_handler"):
        own |= holding(target) | holding(target[:-1])
    if operation.to:  # in brackets, a neighbour shares its line or gains a comma
        around = [(*operation.to[:-1], operation.to[-1] + by) for by in (-1, 0)]
        own |= {n for one in around for n in within(one) if not text[lines[one] - 1].lstrip().startswith("-")}
    return own


def check_sequence(seed, text, length):
    pick, done = random.Random(seed), Counter()
    crlf, bom, unended = (pick.random() < 0.4 for _ in range(3))
    text = "\ufeff" * bom + text.removesuffix("\n" * unended).replace("\n", "\r\n" if crlf else "\n")
    for _ in range(length):
        before = read_source(text)
        operation = some_operation(pick, before.value)
        story = f"seed {seed}: {operation!r} on\n{text}"
        try:
            new, place = edit(text, operation)
        except CannotEdit as why:
            assert re.search("alias|into itself|only one|lose its comments", str(why)), f"{why}\n{story}"
            continue
        after, own, story = read_source(new), own_lines(before, operation), f"{story}\ngave\n{new}"
        remaining = iter(after.text.split("\n"))
        for number, line in enumerate(before.text.split("\n"), 1):
            assert number in own or line in remaining, f"line {number} changed; {story}"
        assert new.startswith("\ufeff") == bom and new.count("\r\n") == new.count("\n") * crlf, story
        if operation.op not in ("delete", "set", "remove"):
            assert Counter(re.findall(r"# \w+", text)) <= Counter(re.findall(r"# \w+", new)), story
        if operation.op == "move":
            assert at(after.value, place) == at(before.value, operation.path), story
        if operation.op == "set":
            assert operation.value in [one.value for one in forms.form_of(after.value, place)[1]] or (
                at(after.value, (*place, *operation.key)) == operation.value
            ), story
        text = new
        done[operation.op] += 1
    return done


@pytest.mark.parametrize("text", [BLOCK, BRACKETS, ANCHORS], ids=["block", "brackets", "anchors"])
def test_any_sequence_of_edits_leaves_valid_yaml_with_every_other_line_unchanged(text):
    done = sum((check_sequence(seed, text, 8) for seed in (*range(6), 34, 107)), Counter())
    assert done.total() > 35 and set(done) >= {"insert", "move", "copy", "delete", "set"}


def filled(text, path, **typed):
    typed = {key.replace("__", "."): value for key, value in typed.items()}
    return edit(text, *forms.filled_in(read_source(text).value, path, typed))[0]


def test_a_form_keeps_quoting_shorthands_and_the_comments_of_keys_that_stay():
    assert filled(BLOCK, ("steps", 2), **{"if": "input.n > 2"}) == BLOCK.replace("n > 1", "n > 2")
    assert filled(BLOCK, ("steps", 0), http__url="https://b") == re.sub(r'"https.*"', '"https://b"', BLOCK)
    assert filled(BRACKETS, ("steps", 0), http__retry__attempts="3") == BRACKETS.replace("retry: 2", "retry: 3")
    assert filled(BRACKETS, ("steps", 0), http__retry__attempts="") == BRACKETS.replace(", retry: 2", "")
    assert filled(BLOCK, ("steps", 3), parallel__left="crm") == BLOCK.replace("left:", "crm:")
    typed = filled(BLOCK, ("steps", 2, "then", 0), set="x: 1\ny: {{ input.y }}")
    assert typed == BLOCK.replace('y: "2"', 'y: "{{ input.y }}"')


def test_a_webhook_is_left_open_or_given_a_token_from_its_form():
    path = ("on", "webhook")
    locked = filled(filled("on: webhook\n", path, auth="none"), path, auth__bearer="secrets.A", auth="")
    assert locked == "on:\n  webhook:\n    auth:\n      bearer: secrets.A\n"
    assert filled(locked, path, auth="none", auth__bearer="") == "on:\n  webhook:\n    auth: none\n"


def test_a_copy_has_its_own_ids_and_reads_its_own_steps():
    text = "steps:\n- id: t\n  try:\n  - {id: a, wait: 1s}\n  - return: '{{ steps.a }}'\n"
    copied, _ = edit(text, Operation(op="copy", path=("steps", 0), to=("steps", 1)))
    assert copied == text + "- id: t_1\n  try:\n  - {id: a_1, wait: 1s}\n  - return: '{{ steps.a_1 }}'\n"


def test_an_edit_that_an_alias_would_spread_is_refused():
    with pytest.raises(CannotEdit, match=r"line 4: the alias \*call repeats this"):
        filled(ANCHORS, ("steps", 1), http__url="https://b.example")


def test_every_kind_can_be_added_and_has_a_form_that_explains_itself():
    for group, kinds in forms.kinds().items():
        for kind in kinds:
            text, place = edit(
                "", Operation(op="insert" if group == "step" else "add_trigger", to=("steps", 0), kind=kind)
            )
            found, fields = forms.form_of(read_source(text).value, place)
            assert found == kind and fields and all(field.help for field in fields), kind


@pytest.mark.parametrize(
    ("theirs", "mine", "both"),
    [
        ("axbcd", "abcD", "axbcD"),
        ("bcd", "abcde", "bcde"),
        ("Abcd", "AbcD", "AbcD"),
        ("aXcd", "aYcd", None),
        ("abcdx", "abcdy", None),
        ("ad", "abxcd", None),
        ("aBcd", "abCd", None),
    ],
)
def test_two_changes_are_merged_only_if_they_are_apart(theirs, mine, both):
    base, theirs, mine = ("\n".join(text) for text in ("abcd", theirs, mine))
    assert merged(base, theirs, mine) == merged(base, mine, theirs) == (both and "\n".join(both))
