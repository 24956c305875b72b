"""The HTTP side of a host: the doors for input, and the JSON API."""
