"""From files and frames to ragged batches, and back."""
