"""What editors and evaders do to a text, undone. A repair yields edits, and never sees a key."""
