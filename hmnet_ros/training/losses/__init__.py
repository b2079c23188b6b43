"""Each task's loss."""
