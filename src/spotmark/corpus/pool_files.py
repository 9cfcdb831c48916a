"""The files in which a scan keeps each shard's pool, until and after its groups are judged.

They are kept so that a scan can resume and grow. A pool would give away its texts and tell of the
key, so it is encrypted under a key that only a holder of the profiles' keys can work out.

A file is Parquet, with a row group for each block of texts. Texts are sorted by the hash of their
group's name, and a block shows its first and last hash, so a worker reads only its own groups.
"""

import hashlib
import secrets
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from spotmark._base.arrays import Indices
from spotmark.errors import InputError
from spotmark.pipeline.pool import ENTRY, Pool, position_type
from spotmark.profiles.loaded import LoadedProfile

VERSION = 1
HASHES = 2**32  # A group's hash is below this.
_SCHEMA = pa.schema({"first": pa.int64(), "last": pa.int64(), "block": pa.large_binary()})
_BLOCK_POSITIONS = 30_000
_RUN_POSITIONS = 4_000_000  # So many are sorted at a time.
_NONCE_BYTES = 12


class _Block(msgspec.Struct, array_like=True):
    """Some texts as they are encrypted, with the name of each one's group."""

    names: list[str]
    # By profile: its number of inputs, and the bytes of its entries and of its positions.
    pools: list[tuple[int, bytes, bytes]]


class NamedPools(NamedTuple):
    """The same texts under each profile, and each text's group."""

    names: list[str]
    pools: list[Pool]  # In the order of the profiles.


def hash_of(name: str) -> int:
    """Return the hash of a group's name, which decides the worker that judges it."""
    return zlib.crc32(name.encode())


def cipher_for(profiles: Sequence[LoadedProfile]) -> AESGCM:
    """Derive the cipher of a scan's pools from its profiles' pivots, which need their keys."""
    probe = np.frombuffer(hashlib.shake_256(b"spotmark pool 1").digest(512), np.uint8)
    secret = hashlib.sha256()
    for profile in profiles:
        values = profile.keyed.draw(probe.astype(np.uint32) % 101).values
        # Rounded, so that every kind of machine in a cluster gets the same.
        secret.update(np.rint(profile.keyed.law.surprisals(values) * 100).astype("<i8").tobytes())
    return AESGCM(secret.digest())


class PoolWriter:
    """Writes one shard's pools. Use it as a context manager."""

    def __init__(self, stream: IO[bytes], cipher: AESGCM) -> None:
        self._cipher = cipher
        self._writer = pq.ParquetWriter(
            stream, _SCHEMA, compression="none", write_statistics=["first", "last"]
        )
        self._waiting: list[NamedPools] = []
        self._size = 0

    def __enter__(self) -> "PoolWriter":
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        with self._writer:
            if error_type is None:
                self._flush()

    def add(self, names: Sequence[str | None], pools: Mapping[str, Pool]) -> None:
        """Add some texts, with the name of each one's group. One with None is left out."""
        by_profile = list(pools.values())
        if None in names:
            named = np.flatnonzero([name is not None for name in names])
            by_profile = [pool.take(named) for pool in by_profile]
        self._waiting.append(NamedPools([n for n in names if n is not None], by_profile))
        self._size += sum(pool.size for pool in by_profile)
        if self._size > _RUN_POSITIONS:
            self._flush()

    def _flush(self) -> None:
        """Sort the waiting texts by their groups' hashes, and write them in blocks."""
        waiting, self._waiting, self._size = self._waiting, [], 0
        names = [name for part in waiting for name in part.names]
        if not names:
            return
        hashes = np.array(list(map(hash_of, names)))
        order = hashes.argsort()
        by_profile = zip(*(part.pools for part in waiting), strict=True)
        pools = [Pool.joined(parts).take(order) for parts in by_profile]
        cuts = pools[0].cuts(_BLOCK_POSITIONS)
        for number, parts in enumerate(zip(*(pool.parts(cuts) for pool in pools), strict=True)):
            texts = order[cuts[number] : cuts[number + 1]]
            block = self._sealed([names[text] for text in texts.tolist()], parts)
            row = [[hashes[texts[0]]], [hashes[texts[-1]]], [block]]
            self._writer.write_table(pa.table(row, _SCHEMA))

    def _sealed(self, names: list[str], pools: Sequence[Pool]) -> bytes:
        """Encrypt one block."""
        stored = [
            (pool.n_inputs, pool.entries.tobytes(), pool.positions.tobytes()) for pool in pools
        ]
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(
            nonce, msgspec.msgpack.encode(_Block(names, stored)), None
        )


def read_pools(stream: IO[bytes], cipher: AESGCM, hashes: range) -> Iterator[NamedPools]:
    """Yield the texts of a file whose groups have these hashes. Damage raises InputError."""
    try:
        file = pq.ParquetFile(stream)
        footer = file.metadata
        for number in range(footer.num_row_groups):
            first, last = (footer.row_group(number).column(i).statistics.min for i in (0, 1))
            if last < hashes.start or first >= hashes.stop:
                continue
            sealed = file.read_row_group(number, ["block"], use_threads=False)[0][0].as_py()
            block = _opened(sealed, cipher)
            yield block if first in hashes and last in hashes else _only(block, hashes)
    except (pa.ArrowException, OSError, InvalidTag):
        raise InputError("It is damaged.") from None


def _opened(sealed: bytes, cipher: AESGCM) -> NamedPools:
    """Decrypt one block."""
    content = cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
    block = msgspec.msgpack.decode(content, type=_Block)
    pools = [
        Pool(np.frombuffer(entries, ENTRY), np.frombuffer(positions, position_type(n_inputs)))
        for n_inputs, entries, positions in block.pools
    ]
    return NamedPools(block.names, pools)


def _only(block: NamedPools, hashes: range) -> NamedPools:
    """Keep the texts of a block whose groups have these hashes."""
    wanted: Indices = np.flatnonzero([hash_of(name) in hashes for name in block.names])
    names = [block.names[text] for text in wanted.tolist()]
    return NamedPools(names, [pool.take(wanted) for pool in block.pools])
