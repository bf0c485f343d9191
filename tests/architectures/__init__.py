"""Builds each architecture in transformers from a small config, and compares it with the CPU."""
