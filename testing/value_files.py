"""Values that a test keeps in files beside it, written `!file NAME`."""

import base64
import io
from contextlib import suppress
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.comments import TaggedScalar
from ruamel.yaml.representer import SafeRepresenter

from ..engine.data.units import format_size
from ..engine.data.values import Json, dump_json, parse_json
from ..engine.reading.document import FILE_TAG, InvalidDocument, read_document
from ..engine.records.journal import MAX_JOURNAL_BYTES

_MOST_INLINE = 8192
_DEEPEST_PLACE = 6  # of a value in a test file


def read_value(folder: Path, name: str) -> Json:
    """Raises ValueError."""
    path = folder / name
    try:
        if not path.is_file():
            raise ValueError(f"there is no such file in {folder}")
        if path.stat().st_size > MAX_JOURNAL_BYTES:
            raise ValueError(f"it is larger than {format_size(MAX_JOURNAL_BYTES)}")
        content = path.read_bytes()
        if path.suffix.lower() == ".json":
            return parse_json(content.decode("utf-8-sig"))
        if path.suffix.lower() == ".txt":
            return content.decode("utf-8-sig")
    except OSError as error:
        raise ValueError(error.strerror) from None
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8; save it as UTF-8") from None
    return {"base64": base64.b64encode(content).decode()}


class ValueFiles:
    """Gathers the files of one test, by the names that it gives them."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.contents: dict[str, bytes] = {}

    def keep(self, name: str, value: Json) -> Json:
        """The value itself if it is small and YAML gives it back unchanged, and else a pointer to its file."""
        return value if _fits(value) else self.put(name, value)

    def put(self, name: str, value: Json) -> TaggedScalar:
        suffix, content = _as_file(value)
        self.contents[path := f"{self._folder}/{name}.{suffix}"] = content
        return TaggedScalar(path, tag=FILE_TAG)


def _as_file(value: Json) -> tuple[str, bytes]:
    if isinstance(value, str) and not value.startswith("\ufeff"):
        return "txt", value.encode()
    if isinstance(value, dict) and value.keys() == {"base64"}:
        with suppress(ValueError, TypeError):
            if base64.b64encode(content := base64.b64decode(value["base64"])).decode() == value["base64"]:
                return "bin", content
    return "json", dump_json(value).encode()


def _fits(value: Json) -> bool:
    if len(dump_json(value)) > _MOST_INLINE:
        return False
    for _ in range(_DEEPEST_PLACE):
        value = [value]
    try:
        return bool(read_document(as_yaml(value)).value == value)
    except InvalidDocument:
        return False


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Json) -> bool:
        return True


_Representer.add_representer(TaggedScalar, lambda self, file: self.represent_scalar(FILE_TAG, file.value))


def as_yaml(value: Json) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer = _Representer
    yaml.default_flow_style, yaml.sort_base_mapping_type_on_output, yaml.width = False, False, 4096  # type: ignore[assignment]
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(value, text)
    return text.getvalue()
