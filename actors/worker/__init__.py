"""A worker process: it executes runs and streams their records to the host."""
