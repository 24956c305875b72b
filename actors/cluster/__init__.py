"""Several hosts on NATS JetStream. Only `bus` imports NATS, and only a host with a `cluster` setting loads it."""
