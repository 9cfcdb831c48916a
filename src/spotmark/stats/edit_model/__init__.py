"""A hidden Markov model of how edits erase marks. See docs/methods.md."""
