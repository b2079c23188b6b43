"""The files in which bags keep their messages, finished or as a killed recorder left them."""
