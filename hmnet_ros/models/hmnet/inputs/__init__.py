"""From windows and frames to the arrays that a step takes. None of it needs torch."""
