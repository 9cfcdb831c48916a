"""Several profiles, and the hints that narrow them before anything is scored."""

import datetime
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from spotmark._base.secrets import quote_unless_secret
from spotmark.errors import ConfigError
from spotmark.profiles.loaded import LoadedProfile
from spotmark.profiles.profile import Profile, as_date, in_service, loaded


@dataclass(frozen=True)
class Keyring:
    """Profiles by the names that results give them, with their first and last days of service."""

    profiles: dict[str, LoadedProfile]
    periods: dict[str, tuple[datetime.date | None, datetime.date | None]] = field(
        default_factory=dict
    )

    @classmethod
    def of(cls, profiles: Sequence[Profile]) -> Self:
        """Repeated names are numbered, so that a result tells its profile from the others."""
        if not profiles or not all(isinstance(each, Profile) for each in profiles):
            raise ConfigError("A Verifier takes a Profile or a list of them. See also from_file.")
        keyring, seen = cls({}), Counter[str]()
        for profile in profiles:
            name = profile.name
            while name in keyring.profiles:
                seen[profile.name] += 1
                name = f"{profile.name} #{seen[profile.name] + 1}"
            keyring.profiles[name] = loaded(profile)
            keyring.periods[name] = profile.active_from, profile.active_until
        return keyring

    def narrowed(self, names: Any, date: datetime.date | str | None) -> Self:
        """Those with one of these names, and in service on this date. None is no condition."""
        if not isinstance(names, Iterable | None):
            raise ConfigError("profiles must be a profile's name, or a list of names.")
        known = list(self.profiles)
        wanted = known if names is None else [names] if isinstance(names, str) else list(names)
        if unknown := [name for name in wanted if name not in known]:
            shown = quote_unless_secret(unknown[0])
            raise ConfigError(f"There is no profile {shown}. There are: {', '.join(known)}.")
        day = as_date("date", date)
        kept = {
            name: profile
            for name, profile in self.profiles.items()
            if name in wanted and (day is None or in_service(day, *self.periods[name]))
        }
        if not kept:
            reason = f"in question was in service on {day}" if wanted else "is named"
            raise ConfigError(f"No profile {reason}, so there is nothing to check against.")
        return replace(self, profiles=kept)
