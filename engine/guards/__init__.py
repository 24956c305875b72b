"""The guards: small pure objects that are given the time."""
