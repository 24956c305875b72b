"""What lives and can die: the host's actors, the workers and the effects they perform."""
