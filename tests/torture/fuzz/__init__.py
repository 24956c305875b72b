"""Fuzzers for the parsers that Fuseway has of its own. Run one with `bin/fuzz`."""
