"""What a format in another package needs. See docs/architecture.md."""

from spotmark._base.secrets import Secret
from spotmark.formats.base import Draws, Format
from spotmark.formats.conformance import check_format
from spotmark.formats.fields import Fields

__all__ = ["Draws", "Fields", "Format", "Secret", "check_format"]
