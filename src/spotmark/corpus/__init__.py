"""Scanning a corpus: files to pieces, pieces to shards of rows, shards to a summary."""
