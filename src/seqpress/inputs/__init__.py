"""From tables and arrays to entities, cut-offs, samples and labels."""
