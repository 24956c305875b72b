"""Fuzzers for the parsers that Fuseway has of its own. Run one with `bin/fuzz`."""

TARGETS = ("flows", "editing", "expressions", "texts", "bodies", "replies", "links", "webhooks", "mqtt", "frames")
