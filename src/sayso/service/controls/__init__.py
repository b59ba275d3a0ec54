"""Budgets, grants and pauses."""
