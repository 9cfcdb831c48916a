"""The files in which a scan keeps each shard's pool, until and after its groups are judged.

They are kept so that a scan can resume and grow. A pool would give away its texts and tell of the
key, so it is encrypted under a key that only a holder of the profiles' keys can work out.

A file has blocks of texts, then an index of the blocks, and then that index's size. Texts are
sorted by the hash of their group's name, so a worker reads only the blocks with its own groups.
"""

import hashlib
import os
import secrets
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from numpy.typing import NDArray

from spotmark._base.arrays import Indices
from spotmark.errors import InputError
from spotmark.pipeline.pool import ENTRY, Pool, position_type
from spotmark.profiles.loaded import LoadedProfile

VERSION = 1
HASHES = 2**32  # A group's hash is below this.
_BLOCK_POSITIONS = 30_000
_RUN_POSITIONS = 4_000_000  # So many are sorted at a time.
_NONCE_BYTES = 12
_SIZE_BYTES = 8


class _Block(msgspec.Struct, array_like=True):
    """Some texts as they are encrypted, with the name of each one's group."""

    names: list[str]
    # By profile: its number of inputs, and the bytes of its entries and of its positions.
    pools: list[tuple[int, memoryview, memoryview]]


class _IndexEntry(NamedTuple):
    """The hashes of a block's first and last group, and where the block is in its file."""

    first: int
    last: int
    start: int
    size: int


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
    """Writes one shard's pools. Call `finish` after the last of them."""

    def __init__(self, stream: IO[bytes], cipher: AESGCM) -> None:
        self._stream = stream
        self._cipher = cipher
        self._index: list[_IndexEntry] = []
        self._waiting: list[NamedPools] = []
        self._size = 0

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

    def finish(self) -> None:
        """Write the last blocks, and the index."""
        self._flush()
        self._stream.write(self._write_sealed(self._index).to_bytes(_SIZE_BYTES))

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
            stored = [(p.n_inputs, _bytes(p.entries), _bytes(p.positions)) for p in parts]
            start = self._stream.tell()
            size = self._write_sealed(_Block([names[text] for text in texts.tolist()], stored))
            first, last = hashes[texts[[0, -1]]].tolist()
            self._index.append(_IndexEntry(first, last, start, size))

    def _write_sealed(self, value: object) -> int:
        """Encrypt a value, write it, and return its size."""
        nonce = secrets.token_bytes(_NONCE_BYTES)
        sealed = self._cipher.encrypt(nonce, msgspec.msgpack.encode(value), None)
        self._stream.write(nonce)
        self._stream.write(sealed)
        return len(nonce) + len(sealed)


def read_pools(stream: IO[bytes], cipher: AESGCM, hashes: range) -> Iterator[NamedPools]:
    """Yield the texts of a file whose groups have these hashes. Damage raises InputError."""

    def opened(start: int, size: int) -> bytes:
        """Read a part of the file, and decrypt it."""
        if start < 0 or size <= _NONCE_BYTES:
            raise InputError("It is cut short.")
        stream.seek(start)
        try:
            return cipher.decrypt(stream.read(_NONCE_BYTES), stream.read(size - _NONCE_BYTES), None)
        except InvalidTag:
            raise InputError("It is damaged, or is for another key.") from None

    index_end = stream.seek(max(stream.seek(0, os.SEEK_END) - _SIZE_BYTES, 0))
    index_size = int.from_bytes(stream.read())
    index = opened(index_end - index_size, index_size)
    for first, last, start, size in msgspec.msgpack.decode(index, type=list[_IndexEntry]):
        if last < hashes.start or first >= hashes.stop:
            continue
        block = msgspec.msgpack.decode(opened(start, size), type=_Block)
        pools = [
            Pool(np.frombuffer(entries, ENTRY), np.frombuffer(positions, position_type(n_inputs)))
            for n_inputs, entries, positions in block.pools
        ]
        texts = NamedPools(block.names, pools)
        yield texts if first in hashes and last in hashes else _only(texts, hashes)


def _bytes(records: NDArray[Any]) -> memoryview:
    """Return an array's bytes, without a copy."""
    return records.view(np.uint8).data


def _only(block: NamedPools, hashes: range) -> NamedPools:
    """Keep the texts of a block whose groups have these hashes."""
    wanted: Indices = np.flatnonzero([hash_of(name) in hashes for name in block.names])
    names = [block.names[text] for text in wanted.tolist()]
    return NamedPools(names, [pool.take(wanted) for pool in block.pools])
