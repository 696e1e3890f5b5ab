"""LaTeX from a text layer: a formula's fonts give its symbols, and their places its structure."""
