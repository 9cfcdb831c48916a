"""Repairs undo what editors, and people who want to hide a watermark, do to a text.

A repair is a function from a text to the edits that would mend it. It never sees a key.
"""
