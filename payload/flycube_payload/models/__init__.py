"""The networks. Every module below this one imports PyTorch."""
