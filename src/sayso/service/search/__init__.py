"""Find actions by their words and facts, and keep the index that does it."""
