"""Several real hosts on a simulated JetStream."""
