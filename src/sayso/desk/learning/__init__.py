"""What people's decisions teach, and how that weighs on later calls."""
