"""What can be found at all, and how much text it takes."""
