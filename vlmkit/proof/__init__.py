"""Proofreading a page's document against its text layer."""
