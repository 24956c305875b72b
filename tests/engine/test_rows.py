"""A row with fields that a later version added."""

import dataclasses

import msgspec
import pytest

from fuseway.engine.data.rows import as_row, from_row
from fuseway.engine.data.values import pack, unpack
from fuseway.engine.records.runs import Run, Ticket
from fuseway.storage.tables.flows import FlowRecord, Version


@pytest.mark.parametrize("record", [Run("id", "flow", 1, 2), FlowRecord("flow", 1, "print", None, "owner")])
def test_a_dataclass_or_a_struct_keeps_unknown_fields_through_a_change(record):
    replace = msgspec.structs.replace if isinstance(record, Run) else dataclasses.replace
    read = from_row(type(record), [*as_row(record), "later", [1]])
    written = unpack(pack(as_row(replace(read, version=7))))
    assert written == [*as_row(replace(record, version=7)), "later", [1]]


@pytest.mark.parametrize("record", [Ticket("id", 1), Version("steps: []", 1, "owner", False)])
def test_a_named_tuple_keeps_unknown_fields_through_a_change(record):
    changed = from_row(type(record), [*record, "later"])._replace(**{record._fields[1]: 7})
    assert unpack(pack(changed)) == [record[0], 7, *record[2:], "later"]


def test_a_shorter_row_takes_the_defaults():
    assert from_row(Run, ["id", "flow", 1, 2]) == Run("id", "flow", 1, 2)
