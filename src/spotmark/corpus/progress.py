"""Following how far a scan has come, from the entries of its ledger."""

from collections import Counter
from collections.abc import Iterable

from spotmark.corpus.folder import LedgerEntry, Shard
from spotmark.corpus.plan import Plan
from spotmark.corpus.tally import Tally


class Progress:
    """The running totals of a scan's complete shards."""

    def __init__(self, plan: Plan) -> None:
        """Start with no shard complete."""
        self.tally = Tally()
        self.shards = self.bytes_read = 0
        self.bytes_in_all = sum(piece.size for piece in plan.pieces)
        self._pieces = len(plan.pieces)
        self.flagged_pieces = set[int]()
        self._written = Counter[int]()  # By piece, the shards in the ledger.
        self._needed: dict[int, int] = {}  # By piece, all its shards, once its last is written.

    def add(self, entries: Iterable[LedgerEntry]) -> None:
        """Count some ledger entries that have not been counted before."""
        for entry in entries:
            self.tally.add(entry.tally)
            if entry.tally.flagged or entry.tally.set_aside:
                self.flagged_pieces.add(entry.shard.piece)
            self.shards += 1
            self.bytes_read += entry.bytes_read
            self._written[entry.shard.piece] += 1
            if entry.last:
                self._needed[entry.shard.piece] = entry.shard.number + 1

    def shards_of(self, piece: int) -> list[Shard]:
        """Return all the shards of a piece that is finished."""
        return [Shard(piece, number) for number in range(self._needed[piece])]

    def unfinished_pieces(self) -> list[int]:
        """Return the numbers of the pieces that still lack a shard."""
        return [n for n in range(self._pieces) if self._written[n] != self._needed.get(n)]
