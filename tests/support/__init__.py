"""What the tests share: a real daemon, a partner on loopback, and waiting on conditions."""
