"""Values and pure rules. Nothing here does I/O."""
