"""One verdict on a group of texts, and an estimate of how many of them are marked."""
