"""The networks. Modules below this one import PyTorch, unless they say otherwise."""
