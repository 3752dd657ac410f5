"""Simulated clouds and the real servers around them. `sim.fixtures` is the pytest plugin."""
