"""Characters: reading files, tokenizing, and offsets. Nothing here knows of keys."""
