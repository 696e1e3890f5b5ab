"""Reading a queue's pages on the machines of a Ray cluster."""
