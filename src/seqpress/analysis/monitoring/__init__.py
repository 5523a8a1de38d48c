"""Whether an input still looks like the fitted data."""
