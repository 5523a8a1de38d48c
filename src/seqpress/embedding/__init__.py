"""The Embedder: all the code that makes a vector. It needs no PyTorch."""
