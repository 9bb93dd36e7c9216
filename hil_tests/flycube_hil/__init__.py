"""Emulated boards, air, clocks and faults under the real flight code."""
