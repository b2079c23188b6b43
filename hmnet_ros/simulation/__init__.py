"""Simulated events: from generated scenes, from pictures set in motion, and from videos."""
