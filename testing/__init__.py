"""Flow tests: a whole host in one thread, with scripted replies and a clock that is moved by hand."""
