"""Carries a run that has ended over to the current version of its flow."""
