"""The operator's settings, and the state that all requests share."""

from dataclasses import dataclass
from pathlib import Path

from spotmark.errors import ConfigError
from spotmark.service.access import Access
from spotmark.service.bodies import Inbox
from spotmark.service.pool import Pool
from spotmark.service.receipts import Signer, rotate_key
from spotmark.service.refusals import log
from spotmark.service.schemas import Limits
from spotmark.service.secret_files import RECEIPT_KEYS
from spotmark.service.tokens import Level
from spotmark.service.watching import Watched


@dataclass(frozen=True, kw_only=True)
class ServiceSettings:
    """The options of `spotmark serve`, with their defaults filled in."""

    config: Path
    secrets: Path
    anonymous: Level | None = None
    anonymous_rate: int
    trusted_proxies: tuple[str, ...] = ()
    issuer: str
    alpha: float
    readings: str
    assist: str | None = None
    key_alone: bool = False  # Whether to go on without the assists while one is down.
    workers: int
    queue: int
    limits: Limits


class Service:
    """The state that requests share: access control, workers, upload limits and the receipt key."""

    def __init__(self, settings: ServiceSettings, access: Access) -> None:
        self.settings, self.access = settings, access
        self.pool = Pool(
            settings.config,
            {"alpha": settings.alpha, "readings": settings.readings},
            settings.workers,
            settings.queue,
            assist=settings.assist,
            key_alone=settings.key_alone,
        )
        self.inbox = Inbox(settings.limits.body_bytes, self.pool.places)
        self._key_file = settings.secrets / RECEIPT_KEYS
        self._had_key = False
        self._make_first_key()
        self.signer = Watched("receipt keys", lambda: [self._key_file], self._load_signer)

    def _make_first_key(self) -> None:
        """Create a key to sign receipts with if there is none, or log a warning if that fails."""
        try:
            if not self._key_file.exists():
                rotate_key(self.settings.secrets, only_if_none=True)
                log.info("Made a key for receipts in %s. Back it up.", self._key_file)
        except OSError as error:
            log.warning("No receipts: %s cannot be made (%s).", self._key_file, error.strerror)

    def _load_signer(self) -> Signer | None:
        """Load the receipt keys. Return None if there never were any. Raise if they are gone."""
        if self._key_file.exists():
            self._had_key = True
            return Signer(self.settings.secrets)
        if self._had_key:
            raise ConfigError(f"{self._key_file} is gone.")
        return None
