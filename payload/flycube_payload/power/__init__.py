"""What a satellite draws, and how it lives within what its panels and battery give."""
