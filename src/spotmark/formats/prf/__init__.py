"""This package has the keyed pseudorandom functions. docs/formats.md gives each to the bit."""
