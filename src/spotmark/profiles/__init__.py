"""This package defines profiles, reads and writes their files, and groups them in keyrings."""

from pathlib import Path

DEFAULT_PATH = Path("spotmark.toml")
