"""Flies the real code through seeded faults, checks safety throughout, then demands progress."""
