"""Turning ops on tensors and buffers into ops on vectors."""
