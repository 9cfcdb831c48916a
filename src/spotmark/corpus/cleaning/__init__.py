"""`scan --clean`: a copy of a corpus in which only the flagged text differs."""
