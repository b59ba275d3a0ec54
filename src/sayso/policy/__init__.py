"""The policy file, its conditions, and the tier that they give a call."""
