"""What a flow means. This package decides and never does: no thread, socket, clock or LMDB."""
