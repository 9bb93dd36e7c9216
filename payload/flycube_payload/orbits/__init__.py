"""Orbits on SGP4: where satellites are, and when they see stations, each other and the Sun."""
