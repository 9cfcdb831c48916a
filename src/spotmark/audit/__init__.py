"""Measuring a profile on an operator's own traffic."""
