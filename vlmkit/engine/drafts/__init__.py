"""Guessing a page's next tokens. The decoder checks every guess, so a wrong one costs only time."""
