"""The Pico power logger. A subpackage, so that no PyCubed is flashed with it."""
