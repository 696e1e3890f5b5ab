"""The durable queue: one SQLite file, worked by any number of processes."""
