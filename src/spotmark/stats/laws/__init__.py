"""How pivots behave with and without the mark, and the tails of their sums."""
