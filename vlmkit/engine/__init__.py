"""Devices, sessions and the batching loop. The engine knows tokens, not files."""
