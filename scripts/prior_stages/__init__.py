"""The stages of scripts/fit_priors.py."""
