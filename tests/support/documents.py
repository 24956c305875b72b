"""For comparing two ways of reading YAML."""

from fuseway.engine.reading.document import InvalidDocument, read_document


def outcome(text):
    try:
        return repr(read_document(text))
    except InvalidDocument as invalid:
        return str(invalid)
