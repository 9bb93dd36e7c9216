"""What runs on the Raspberry Pi: the node, its link and its learning."""
