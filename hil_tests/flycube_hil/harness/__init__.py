"""The pytest plugin, and the bench that it hands to tests."""
