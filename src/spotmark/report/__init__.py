"""A result as people read it: in a terminal, or as one HTML file."""
