"""The networks, their losses and the training loop: tensors in, tensors out."""
