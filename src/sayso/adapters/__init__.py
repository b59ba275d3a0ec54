"""Translate between sayso and the loops and frameworks that call tools. They hold no policy."""
