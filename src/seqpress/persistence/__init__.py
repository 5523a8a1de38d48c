"""The model file, and migrations of earlier formats."""
