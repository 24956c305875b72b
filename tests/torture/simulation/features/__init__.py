"""What only some seeds switch on. A seed takes a few, so that it stays cheap and each of them gets a real share."""

from .approvals import Approvals
from .batches import Batches
from .mqtt import Mqtt
from .pace import Pace
from .polls import Polls
from .retention import Retention
from .rounds import Rounds
from .schedules import Schedules

FEATURES = {kind.name: kind for kind in (Approvals, Batches, Mqtt, Pace, Polls, Retention, Rounds, Schedules)}
