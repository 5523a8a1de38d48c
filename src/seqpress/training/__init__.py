"""The training loop, the objectives, and solving the projection."""
