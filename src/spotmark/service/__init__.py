"""The HTTP service: who may ask, what each is told, and the workers that check."""
