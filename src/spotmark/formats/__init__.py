"""This package reads each engine's watermark, and exports what a format of your own needs.

A *format* is one keyed pseudorandom function, with the config that holds its key. The number that
it gives a token is that token's *pivot*. docs/own-format.md shows how to write one.
"""

from spotmark._base.secrets import Secret
from spotmark.formats.base import Draws, Format
from spotmark.formats.conformance import check_format
from spotmark.formats.fields import Fields

__all__ = ["Draws", "Fields", "Format", "Secret", "check_format"]
