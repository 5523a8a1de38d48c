"""Fitted encoders of categories, numbers, time and tokens."""
