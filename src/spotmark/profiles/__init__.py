"""Profiles: the public class, what it loads, its file, and several of them as a keyring."""

from pathlib import Path

DEFAULT_PATH = Path("spotmark.toml")
