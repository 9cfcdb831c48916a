"""This package is a program that extracts the text of a PDF. `subprocesses.read_pdf` runs it."""
