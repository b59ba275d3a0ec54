"""What people's decisions add up to: rates, warnings and advice."""
