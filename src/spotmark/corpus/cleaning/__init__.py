"""Write the copy that `scan --clean` asks for, in which only the flagged text differs."""
