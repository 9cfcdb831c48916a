"""Making the files that describe a data set true of its clean copy."""

import hashlib
import json
import re
from contextlib import suppress
from typing import Any

import yaml

# `datasets` refuses to load a data set that does not match these.
_SIZES = "splits", "download_checksums", "download_size", "dataset_size", "size_in_bytes"
_FRONT_MATTER = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*---\r?\n(.*?\n)---", re.DOTALL)


def for_clean_copy(name: str, content: bytes, cleaning: bytes) -> bytes:
    """Return a side file's content for a copy that has other rows. Most stay as they are."""
    if name == "state.json":  # `datasets` keys its caches on the fingerprint.
        fingerprint = hashlib.sha256(content + cleaning).hexdigest()[:16].encode()
        return re.sub(rb'("_fingerprint": *")\w+', rb"\g<1>" + fingerprint, content)
    with suppress(ValueError, yaml.YAMLError, RecursionError):
        if name == "dataset_infos.json" and isinstance(infos := json.loads(content), dict):
            if _remove_sizes(list(infos.values())):
                return json.dumps(infos, indent=2).encode() + b"\n"
        elif name == "README.md" and (match := _FRONT_MATTER.match(content)):
            card = yaml.safe_load(match[1])
            if isinstance(card, dict) and _remove_sizes(card.get("dataset_info")):
                header = yaml.safe_dump(card, sort_keys=False, allow_unicode=True).encode()
                return content[: match.start(1)] + header + content[match.end(1) :]
    return content


def _remove_sizes(infos: Any) -> bool:
    """Take the sizes out of one configuration's details, or a list of them. Return if any were."""
    removed = False
    for info in infos if isinstance(infos, list) else [infos]:
        for field in _SIZES:
            if isinstance(info, dict) and info.pop(field, None) is not None:
                removed = True
    return removed
