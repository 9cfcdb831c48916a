"""Results that need no text: error rates of the sum tests, and the lengths that they need."""
