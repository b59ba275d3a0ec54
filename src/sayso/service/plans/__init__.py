"""Plans: several calls that a person approves together."""
