"""People, their tokens and sessions, and what each may see and decide."""
