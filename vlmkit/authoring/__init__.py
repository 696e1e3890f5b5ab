"""Writing presets, and checking them."""
