"""What a mark would look like at each position, judged from the tokens alone."""
