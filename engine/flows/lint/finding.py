"""What a check finds. Users write the codes in their files, so a code never changes."""

from typing import Literal, NamedTuple

Code = Literal[
    "covered_command",
    "cycle",
    "fan_out",
    "foreign_cron",
    "loop_limit",
    "lost_spelling",
    "no_auth",
    "no_config",
    "no_flow",
    "no_function",
    "no_listener",
    "no_public_url",
    "no_secret",
    "no_sender",
    "no_value",
    "not_replicated",
    "plain_text",
    "refresh_token",
    "same_page",
    "step_limit",
    "unknown_code",
    "unknown_keyword",
]


class Finding(NamedTuple):
    line: int
    code: Code
    message: str
