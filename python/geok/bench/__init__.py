"""`python -m geok.bench`: each op beside PyTorch and whichever peers are installed."""
