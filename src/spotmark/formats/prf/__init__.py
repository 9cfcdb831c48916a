"""Keyed functions, as compiled kernels. docs/formats.md gives each to the bit."""
