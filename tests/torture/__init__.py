"""Faults at random: a simulation, real processes killed under load, and fuzzing."""
