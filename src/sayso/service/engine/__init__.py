"""What every feature stands on: commands, their context and the record keys."""
