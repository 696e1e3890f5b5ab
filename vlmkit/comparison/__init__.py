"""Comparing what presets make of the same pages."""
