"""The Markdown that a model may have written, from the text that rendering made of it."""
