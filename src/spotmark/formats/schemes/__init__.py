"""This package has the base classes of formats that use the same watermarking scheme."""
