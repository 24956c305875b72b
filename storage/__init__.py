"""The store: LMDB, with a module for each table."""
