"""Every operator beside PyTorch, one eager call at a time."""
