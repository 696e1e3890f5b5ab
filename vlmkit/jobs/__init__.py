"""The worker, and the processes that help it."""
