"""What stays on the ground: keys, firmware images and commanding."""
