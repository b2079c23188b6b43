"""Results as overlays, videos, plots and files."""
