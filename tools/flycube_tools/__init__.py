"""The flycube command."""
