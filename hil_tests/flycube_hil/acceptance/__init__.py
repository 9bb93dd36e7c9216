"""The tests that `flycube hil` runs on any bench."""
