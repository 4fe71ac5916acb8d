"""Training steps in Tenon beside PyTorch."""
