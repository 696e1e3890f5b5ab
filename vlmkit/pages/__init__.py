"""From PDF and image files to page images and their text layers."""
