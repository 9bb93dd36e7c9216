"""Moves stored objects and commands through the bus and its radio."""
