"""This module groups several profiles, and narrows them by hints before anything is scored."""

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from spotmark._base.secrets import quote_unless_secret
from spotmark.errors import ConfigError
from spotmark.profiles.loaded import LoadedProfile
from spotmark.profiles.profile import Dated, Profile, as_date, loaded


@dataclass(frozen=True)
class Keyring:
    """A keyring holds profiles, and their periods of service, by the names that results use."""

    profiles: dict[str, LoadedProfile]
    periods: dict[str, Dated] = field(default_factory=dict)

    @classmethod
    def of(cls, profiles: Sequence[Profile]) -> Self:
        """Make a keyring. Repeated names are numbered, so that results tell the profiles apart."""
        if not profiles or not all(isinstance(profile, Profile) for profile in profiles):
            raise ConfigError("A Verifier takes a Profile or a list of them. See also from_file.")
        keyring = cls({})
        for profile in profiles:
            name = profile.name
            number = 1
            while name in keyring.profiles:
                number += 1
                name = f"{profile.name} #{number}"
            keyring.profiles[name] = loaded(profile)
            keyring.periods[name] = profile
        return keyring

    def narrowed(self, names: Any, date: datetime.date | str | None) -> Self:
        """Keep the profiles that have one of these names and were in service on this date.

        Either may be None, for no condition. It is an error if no profile is left.
        """
        if not isinstance(names, Iterable | None):
            raise ConfigError("profiles must be a profile's name, or a list of names.")
        known = list(self.profiles)
        if isinstance(names, str):
            names = [names]
        wanted = known if names is None else list(names)
        if unknown := [name for name in wanted if name not in known]:
            shown = quote_unless_secret(unknown[0])
            raise ConfigError(f"There is no profile {shown}. There are: {', '.join(known)}.")
        day = as_date("date", date)
        kept = {
            name: profile
            for name, profile in self.profiles.items()
            if name in wanted and (day is None or self.periods[name].in_service(day))
        }
        if not kept:
            reason = f"in question was in service on {day}" if wanted else "is named"
            raise ConfigError(f"No profile {reason}, so there is nothing to check against.")
        return replace(self, profiles=kept)
