"""What a host tells Prometheus."""
