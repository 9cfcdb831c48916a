"""This package decodes text, repairs it, and tokenizes it. Nothing in it knows of keys."""
