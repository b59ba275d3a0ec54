"""Notifications, from the outbox to each channel."""
