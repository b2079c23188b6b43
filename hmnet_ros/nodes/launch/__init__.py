"""What the launch files start: a plan in plain Python, and the actions made from it."""
