"""A host and its workers on a fake clock. A seed decides who moves next, and what goes wrong."""
