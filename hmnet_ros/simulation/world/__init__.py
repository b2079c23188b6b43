"""Generated streets and rooms, with their traffic and a camera."""
