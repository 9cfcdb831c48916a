"""This module opens the assists that profiles name, when they are first needed."""

import threading
from pathlib import Path

from spotmark.assist import NO_ASSIST, is_url, open_assist
from spotmark.assist.base import Assist
from spotmark.errors import AssistError, ConfigError
from spotmark.profiles.loaded import LoadedProfile

_OPENING = threading.Lock()  # So that threads do not each load a model.


class ProfileAssists:
    """The profiles' own assists. Profiles that name the same model get the same object."""

    def __init__(self) -> None:
        self._by_source: dict[str | Path, Assist] = {}

    def of(self, profile: LoadedProfile) -> Assist | None:
        """Return a profile's assist, or None if it names none. A failure is not remembered."""
        if (source := profile.assist_source) is None:
            return None
        if source not in self._by_source:
            with _OPENING:
                if source not in self._by_source:
                    self._by_source[source] = self._open(source, profile.name)
        return self._by_source[source]

    def forget_servers(self) -> None:
        """Have each server opened anew when it is next needed. Local models stay loaded."""
        opened = self._by_source.items()
        self._by_source = {source: assist for source, assist in opened if not is_url(source)}

    def _open(self, source: str | Path, profile_name: str) -> Assist:
        """Open an assist, or return the one that is already open under another spelling."""
        try:
            opened = open_assist(source)
        except (AssistError, ConfigError) as error:
            raise type(error)(
                f"Profile {profile_name!r} names an assist that cannot be used. {error} To check "
                f'without it, use --assist {NO_ASSIST}, or assist="{NO_ASSIST}" in Python.'
            ) from None
        same = (known for known in self._by_source.values() if known.name == opened.name)
        return next(same, opened)
