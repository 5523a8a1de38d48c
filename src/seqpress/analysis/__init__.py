"""What can be learned from a fitted model and its vectors."""
