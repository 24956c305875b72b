"""Warnings: what is allowed in a flow, and is probably a mistake."""

import re
from collections.abc import Callable, Iterable, Iterator

from ...expressions.problems import Unusable
from ...reading.document import Problem
from ...steps.python import Python
from ..flow import Flow
from ..loader import Site
from .answers import unheard_answers, unknown_keywords
from .calls import refresh_tokens, same_pages
from .commands import Filters
from .comments import without_ignored
from .finding import Finding
from .loops import loops_past_limits
from .numbers import lost_spellings
from .open_triggers import open_triggers
from .reads import impossible_reads, missing_config
from .schedules import foreign_crons
from .wires import Wires

_BARE_PATH = re.compile(r"(?:input|trigger|vars|steps)(?:\.\w+)+(?<!\.csv|\.txt|\.xml|\.pdf)(?<!\.json)")
_ONE_VALUE = re.compile(r"\s*\{\{\s*((?:input|vars|steps)[\w.]*)\s*\}\}\s*")


class Linter:
    """For any of `flows`, which are all that a workspace has.

    `find_secret` gives a secret's value, and `why_missing` why a `module:function` cannot be called.
    """

    def __init__(
        self,
        flows: Iterable[Flow],
        site: Site,
        find_secret: Callable[[str], object],
        why_missing: Callable[[str], str | None],
    ) -> None:
        self._wires, self._site = Wires(flows), site
        self._filters = Filters(flows)
        self._find_secret, self._why_missing = find_secret, why_missing

    def warnings(self, flow: Flow, source: str, file: str = "") -> list[Problem]:
        limits = self._site.settings.limits_of(flow.limits)
        found = {
            *self._wires.check(flow, limits),
            *self._wires.local_children(flow, self._site.settings),
            *open_triggers(flow, source, self._site),
            *foreign_crons(flow, source),
            *self._filters.covered_commands(flow),
            *impossible_reads(flow),
            *loops_past_limits(flow, limits),
            *self._missing_secrets(flow),
            *self._missing_functions(flow),
            *self._local_links(flow),
            *_forgotten_braces(flow),
            *_escaped_pages(flow),
            *missing_config(flow, self._site.settings.config),
            *lost_spellings(flow),
            *same_pages(flow),
            *refresh_tokens(flow),
            *unheard_answers(flow),
            *unknown_keywords(flow, source),
        }
        kept = sorted(without_ignored(found, source))
        return [Problem(line, message, file, "warning", code, flow.name) for line, code, message in kept]

    def _missing_secrets(self, flow: Flow) -> Iterator[Finding]:
        for name, line in flow.secrets.items():
            if isinstance(found := self._find_secret(name), Unusable):
                yield Finding(line, "no_secret", f"the secret {name} cannot be used here: {found.why}")
            elif not found:
                message = f"the secret {name} is not set here; give the daemon FUSEWAY_SECRET_{name}"
                yield Finding(line, "no_secret", message)

    def _local_links(self, flow: Flow) -> Iterator[Finding]:
        for step in flow.all_steps():
            if step.kind == "approval" and self._site.settings_known and not self._site.settings.public_url:
                message = "the settings have no 'public_url', so this approval's links may open only on this machine"
                yield Finding(step.line, "no_public_url", message)

    def _missing_functions(self, flow: Flow) -> Iterator[Finding]:
        for step in flow.all_steps():
            if isinstance(step, Python) and (why := self._why_missing(step.options.call)):
                yield Finding(step.line, "no_function", why)


def _forgotten_braces(flow: Flow) -> Iterator[Finding]:
    for step in flow.all_steps():
        for _, template in step.templates():
            source = template.source
            for text in source.values() if isinstance(source, dict) else [source]:
                # Where a bare expression is allowed, the template reads something.
                if isinstance(text, str) and _BARE_PATH.fullmatch(text) and (template.constant or text is not source):
                    message = f"'{text}' is plain text here; for its value, write \"{{{{ {text} }}}}\""
                    yield Finding(step.line, "plain_text", message)


def _escaped_pages(flow: Flow) -> Iterator[Finding]:
    for step in flow.all_steps():
        for keys, template in step.templates():
            if keys in (("email", "html"), ("respond", "html")) and (one := _ONE_VALUE.fullmatch(template.source)):
                advice = f'if it is HTML whose data is escaped, write "{{{{ {one[1]} | safe }}}}"'
                yield Finding(step.line, "plain_text", f"{one[1]} is escaped here, so its tags would show; {advice}")
