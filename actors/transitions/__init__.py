"""Every change to the store, each a function that the writer runs inside a commit."""
