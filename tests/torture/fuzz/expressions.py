"""Expressions and `render` templates. The bytes are either the text itself, or choose one that Jinja must agree on."""

import json
import re
from contextlib import suppress

from jinja2 import Environment, StrictUndefined, TemplateError

from fuseway.engine.data.errors import StepError
from fuseway.engine.data.values import to_value
from fuseway.engine.expressions import ExpressionError, compile_expression, compile_url, compile_value
from fuseway.engine.expressions.blocks import compile_blocks
from fuseway.engine.expressions.plain_scope import PlainScope

NAMES = {"input": {"n": 7, "x": -2.5, "s": " Añb,c ", "ns": [3, -1, 3, 0], "ss": ["b", "A", "a", ""], "m": {"k": 1}}}
# By kind: whole number, any number, text, boolean, list of whole numbers, list of texts, and template. Each is well
# typed, and clear of the differences that the manual lists. The first of a kind ends the recursion.
FORMS = {
    "I": """input.n; 0; 1; 2; -3; 10; input.m['k']; <I> + <I>; <I> - <I> * <I>; <I> // <I>; (<I> + 0) % <I>; -<I>;
        <I> ** 2; <I> | abs; <S> | length; <L> | length; <L> | sum; <L> | min; <L> | max; <L> | first; <L> | last;
        <L>[<I>]; <I> if <B> else <I>; input.absent | default(<I>); input.m.get(<S>, <I>); <N> | int; <I> or <I>;
        <I> and <I>; <I> | string | int; <S> | wordcount; {'a': <I>}.a""",
    "N": """input.x; 0.1; 1e3; <I>; <N> + <N>; <N> - <N>; <N> * <N>; <N> / <N>; <N> // <N>; <N> | abs; <N> | float;
        <N> | round(1); <N> | round(1, 'floor'); <N> | round(0, 'ceil')""",
    "S": """input.s; ''; 'a'; 'é b-c'; ','; "it's"; 'x\\ny'; <S> ~ <S>; <S> ~ <I>; <S> + <S>; <S> | lower; <S> | upper;
        <S> | title; <S> | capitalize; <S> | trim; <S> | replace(<S>, <S>); <S> | reverse; <S>[<I>:<I>]; <S>[<I>];
        <T> | join(<S>); <L> | join; <S> | center(9); <S> | indent(2); <S> | truncate(5); <S>.strip(<S>);
        <S>.zfill(4); <S>.removeprefix(<S>); <S> | default(<S>, true); '%s:%03d' | format(<S>, <I>);
        <T> | first; <T> | max; <T> | min; <S> or <S>; <I> | string""",
    "B": """true; false; not <B>; <B> and <B> or <B>; <N> < <N>; <I> <= <I> < <I>; <N> == <N>; <S> != <S>; <S> > <S>;
        <L> == <L>; <I> in <L>; <S> in <S>; <S> not in <T>; <S> in input.m; <I> is odd; <I> is divisibleby(<I>);
        <S> is lower; <S> is upper; <N> is number; <S> is string; <S>.startswith(<S>); <S>.isdigit();
        input.absent is defined""",
    "L": """input.ns; []; [<I>, <I>]; <L> + <L>; <L>[<I>:]; <L>[::<I>]; <L> | sort; <L> | sort(reverse=true);
        <L> | unique | list; <L> | reverse | list; <L> | select('odd') | list; <L> | reject('gt', <I>) | list;
        <L> | select | list; <L> | map('abs') | list; <T> | map('length') | list; <L> | batch(2) | first;
        range(<I> % 9) | list; [{'a': <I>}, {'a': <I>}] | selectattr('a') | map(attribute='a') | list""",
    "T": """input.ss; [<S>, <S>]; <S>.split(); <S>.split(<S>); <S>.splitlines(); <S> | list; <T> | sort;
        <T> | unique | list; <T> | map('upper') | list; input.m.keys() | list""",
    "R": """a; <R> <R>; {{ <S> }}; {{ <I> }}; b {{- <S> -}} c; {% if <B> %}<R>{% elif <L> %}<R>{% else %}<R>{% endif %};
        {% for i in <L> %}{{ i }}:{{ loop.index }}/{{ loop.length }}<R>{% else %}<R>{% endfor %};
        {% for i in <L> if i > <I> -%} <R>{% if not loop.last %},{% endif %} {%- endfor %}""",
}
FORMS = {kind: re.split(r";\s+", forms) for kind, forms in FORMS.items()}
_JINJA = Environment(undefined=StrictUndefined)


def _write(kind, choices, depth=0):
    form = FORMS[kind][next(choices, 0) % len(FORMS[kind]) if depth < 5 else 0]
    written = re.sub("<([A-Z])>", lambda part: _write(part[1], choices, depth + 1), form)
    return written if kind == "R" else f"({written})"


def _any_text(text):
    for compile_text in (compile_value, compile_url, compile_blocks):
        with suppress(ExpressionError, StepError):
            to_value(compile_text(text).render(PlainScope(NAMES, 0)))


def check(data):
    if not data or data[0] % 8 == 7:
        return _any_text(data[1:].decode(errors="replace"))
    kind = list(FORMS)[data[0] % 8]
    written = _write(kind, iter(data[1:40]))
    try:
        ours = [(compile_blocks if kind == "R" else compile_expression)(written).render(PlainScope(NAMES, 0))]
    except StepError as error:
        ours = error
    try:
        if kind == "R":
            theirs = _JINJA.from_string(written).render(NAMES)
        else:
            theirs = _JINJA.compile_expression(written, undefined_to_none=False)(NAMES)
        theirs = json.loads(json.dumps([theirs], allow_nan=False))
    except (TemplateError, ArithmeticError, TypeError, ValueError, IndexError):
        return False
    # Jinja carries an undefined value along, and has no budget.
    if isinstance(ours, StepError) and (ours.code == "missing_value" or "more time or memory" in str(ours)):
        return False
    assert ours == theirs, (written, ours, theirs)
    return True


def samples():
    texts = (
        b"{{ input.ns | join(',') }}/a",
        b"{% for k, v in input.m.items() %}{{ k ~ v }}{% endfor %}",
    )
    return [b"\7" + text for text in texts] + [bytes([kind, form, 1, 2]) for kind in range(7) for form in range(32)]
