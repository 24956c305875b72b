"""Several hosts on NATS JetStream. A single host loads only `membership`, and so does not import NATS."""
