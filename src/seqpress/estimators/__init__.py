"""The estimators: parameters in, steps wired, results out."""
