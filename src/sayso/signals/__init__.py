"""What can be said about one call: agreement, precedents, and a score learned from decisions."""
