"""`notify`"""

from ..errors import StepError
from ..members import read_member_id
from ..model import Model, Text, Value
from ..values import Json
from ..visit import Visit
from .base import InsideStep, render_as

_MAX_TEXT = 10_000


def _read_members(written: Json) -> list[str]:
    return list(dict.fromkeys(map(read_member_id, written if isinstance(written, list) else [written])))


class NotifyOptions(Model):
    text: Text
    to: Value | None = None


class Notify(InsideStep):
    kind = "notify"

    notify: NotifyOptions

    async def request(self, visit: Visit) -> Json:
        text = self.notify.text.render(visit)
        if len(text) > _MAX_TEXT:
            raise StepError("msg_too_big", f"a notification may have up to {_MAX_TEXT:,} characters, not {len(text):,}")
        to = render_as(_read_members, self.notify.to, visit) if self.notify.to else None
        return await visit.transact("notify", to=to, text=text)
