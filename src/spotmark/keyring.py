"""Several profiles, and the hints that narrow them before anything is scored."""

import datetime
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from spotmark.errors import ConfigError
from spotmark.keys import quote_unless_secret
from spotmark.profile import Profile, as_date


@dataclass(frozen=True)
class Keyring:
    profiles: tuple[Profile, ...]
    names: tuple[str, ...]

    @classmethod
    def of(cls, profiles: Profile | Iterable[Profile]) -> Self:
        """Repeated names are numbered, so that a result tells its profile from the others."""
        listed = tuple(profiles) if isinstance(profiles, Iterable) else (profiles,)
        if not listed or not all(isinstance(each, Profile) for each in listed):
            raise ConfigError("A Verifier takes a Profile or a list of them. See also from_file.")
        seen: Counter[str] = Counter()
        names = []
        for profile in listed:
            seen[profile.name] += 1
            count = seen[profile.name]
            names.append(profile.name if count == 1 else f"{profile.name} #{count}")
        return cls(listed, tuple(names))

    def narrowed(self, names: Any, date: datetime.date | str | None) -> "Keyring":
        """Those with one of these names, and in service on this date. None is no condition."""
        if names is None and date is None:
            return self
        if not isinstance(names, Iterable | None):
            raise ConfigError("profiles must be a profile's name, or a list of names.")
        wanted = self.names if names is None else [names] if isinstance(names, str) else list(names)
        if unknown := [name for name in wanted if name not in self.names]:
            shown = quote_unless_secret(unknown[0])
            raise ConfigError(f"There is no profile {shown}. There are: {', '.join(self.names)}.")
        day = as_date("date", date)
        kept = [
            (profile, name)
            for profile, name in zip(self.profiles, self.names, strict=True)
            if name in wanted and (day is None or profile._in_service(day))
        ]
        if not kept:
            reason = f"in question was in service on {day}" if wanted else "is named"
            raise ConfigError(f"No profile {reason}, so there is nothing to check against.")
        return Keyring(*zip(*kept, strict=True))

    def __len__(self) -> int:
        return len(self.profiles)
