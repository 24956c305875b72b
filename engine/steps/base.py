"""What every kind of step has in common, and how a written step finds its kind."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, ClassVar, TypeVar, cast

from pydantic import Field

from ..data.errors import StepError, suggest
from ..data.values import Json, kind_of
from ..expressions import Template, compile_value
from ..expressions.scope import Scope
from ..reading import plugins
from ..reading.document import Path
from ..reading.model import Identifier, Misplaced, Model, read_label, reads_with
from ..records.journal import BEGAN, DONE
from ..runtime.visit import Frame, Visit
from ..settings.workspace import Settings

KINDS: dict[str, type["Step"]] = {}
_PARTS = {"then": "if", "else": "if", "do": "for", "as": "for"}
T = TypeVar("T")


class ControlFlow(Exception):
    """Leaves the steps around it, without being a failure."""

    keeps_last_output = False
    output: Json = None


class Jumped(ControlFlow):
    def __init__(self, target: str) -> None:
        self.target = target


class Returned(ControlFlow):
    def __init__(self, output: Json) -> None:
        self.output = output


class Continued(Returned):
    """Its output is the input of the run's next round."""


class TurnEnded(ControlFlow):
    keeps_last_output = True

    def __init__(self, *, last: bool) -> None:
        self.last = last


def read_step(written: Json) -> "Step":
    if written in ("break", "continue", "return"):
        written = {written: None}
    if not isinstance(written, dict) or not written:
        raise Misplaced(f"a step is a map such as 'set: {{x: 1}}', not {kind_of(written or None)}")
    kinds = [key for key in written if key in KINDS]
    if len(kinds) > 1:
        raise Misplaced(f"'{kinds[0]}' and '{kinds[1]}' are two steps; start the second with its own '-'", kinds[1])
    if not kinds:  # only now, so that no plugin can change the meaning of a key that the engine has
        own = Step.written_keys()
        if plugin := next(filter(None, (plugins.find("steps", key) for key in written if key not in own)), None):
            return cast(Step, plugin.model_validate(written))
        known = sorted({*KINDS, *plugins.available("steps")})
        key = next((key for key in written if key not in Step.written_keys()), None)
        if key in _PARTS:
            raise Misplaced(f"'{key}' belongs to the '{_PARTS[key]}' above it; remove its '-' and line it up", key)
        advice = (
            key and suggest(key, known)
        ) or f"; if it is a plugin's, install that; the steps are {', '.join(known)}"
        if key is None and "undo" in written:
            raise Misplaced("'undo' belongs to the step above it; remove its '-' and line it up", "undo")
        if key is None:
            raise Misplaced(f"this step does not say what to do{advice}")
        raise Misplaced(f"unknown step '{key}'{advice}", key)
    return KINDS[kinds[0]].model_validate(written)


class Step(Model):
    kind: ClassVar[str] = ""
    counted: ClassVar[bool] = True
    has_body: ClassVar[bool] = False
    is_effect: ClassVar[bool] = False
    reads_secrets: ClassVar[bool] = False
    has_breaker: ClassVar[bool] = False
    calls_functions: ClassVar[bool] = False
    """It depends on the workspace's Python files."""
    needs_home: ClassVar[bool] = False

    id: Identifier | None = None
    description: str = ""
    undo: list[Annotated[Any, reads_with(read_step)]] = Field(default=[])
    # The loader fills these in. Their aliases leave the names free for kinds of step.
    place: str = Field("", exclude=True, validation_alias=" place")
    line: int = Field(0, exclude=True, validation_alias=" line")
    depth: int = Field(0, exclude=True, validation_alias=" depth")

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if cls.kind and cls.__module__.startswith(__package__):
            KINDS[cls.kind] = cls

    @property
    def label(self) -> str:
        return self.id or self.place

    @property
    def connection(self) -> str | None:
        return getattr(getattr(self, "options", None), "connection", None)

    def bodies(self) -> dict[Path, list["Step"]]:
        """The lists of steps inside this one, by the keys that lead to them."""
        return {}

    def check(self, settings: Settings) -> Iterable[str]:
        """Why it cannot be deployed with these settings."""
        return ()

    def paid_at(self) -> int:
        """The mark of the record that costs this step's credit."""
        return BEGAN if self.has_body else DONE

    def can_be_replayed(self, visit: Visit) -> bool:
        """Whether `perform` would only follow the journal: into its body, or to an effect that has committed."""
        return self.paid_at() == BEGAN and visit.recorded(BEGAN) is not None

    def runs_side_by_side(self) -> bool:
        return False

    async def perform(self, visit: Visit) -> Json:
        """Executes the step and gives its output."""
        raise NotImplementedError

    def conclude(self, frame: Frame, output: Json) -> None:
        """Acts on the output, whether it is fresh or comes from the journal."""

    def output_when_left(self, leaving: ControlFlow) -> Json:
        """The output of a step whose body was left by `jump`, `return`, `break` or `continue`."""
        return None


class InsideStep(Step):
    """A step whose effect is inside the host. The effect, its record and its credit commit together."""

    def paid_at(self) -> int:
        return BEGAN

    async def perform(self, visit: Visit) -> Json:
        record = visit.recorded(BEGAN)
        return (record.value if record else await self.request(visit))["output"]

    async def request(self, visit: Visit) -> Json:
        """Calls `visit.transact` for an effect whose result is `{"output": …}`."""
        raise NotImplementedError


Steps = list[Annotated[Step, reads_with(read_step)]]


def render_as(parse: Callable[[Json], T], template: Template, visit: Scope) -> T:
    """Renders a value that `parse` must accept."""
    try:
        return parse(template.render(visit))
    except ValueError as error:
        raise StepError("invalid_value", str(error)) from None


def checked_by(parse: Callable[[Json], object], compile_template: Callable[[Json], Template]) -> Any:
    """A template field that is held to `parse` at deploy if it has no expression."""

    def read(written: Json) -> Template:
        template = compile_template(written)
        if template.constant:
            parse(written)
        return template

    return reads_with(read)


Label = Annotated[Template, checked_by(read_label, compile_value)]


def expect(kind: type[T], value: Json, key: str) -> T:
    if not isinstance(value, kind):
        raise StepError("invalid_value", f"'{key}' needs {kind_of(kind())}, not {kind_of(value)}")
    return value


def render_map(template: Template | None, visit: Scope, key: str) -> dict[str, Json]:
    return {} if template is None else expect(dict, template.render(visit), key)
