"""The engines' keyed functions against plain integers, and against torch's own generator."""

import hashlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import keyed_of

import spotmark
from spotmark.formats.contexts import keyed_pivots, strike_repeats
from spotmark.formats.prf import mersenne
from spotmark.formats.prf.ties import tie_breakers

pytestmark = pytest.mark.filterwarnings("ignore:.*published key")
TOKENS = st.lists(st.sampled_from([0, 1, 50256, 65536, 2**32 - 1]), max_size=12)
KEY = st.integers(0, 2**64 - 1)


def murmur(*words):
    def turned(value, bits):
        return (value % 2**32 << bits | value % 2**32 >> 32 - bits) % 2**32

    state = 0
    for word in words:
        state = turned(state ^ turned(word * 0xCC9E2D51, 15) * 0x1B873593, 13) * 5 + 0xE6546B64
    state = state % 2**32 ^ 4 * len(words)
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):
        state = (state ^ state >> shift) * factor % 2**32
    return state


@given(tokens=TOKENS, first=KEY, second=KEY, width=st.integers(1, 5))
def test_sglang(tokens, first, second, width):
    config = {"key": f"{first:x}", "key_b": f"{second:x}", "context_window": width}
    keyed = keyed_of(spotmark.Profile("sglang", config | {"mixing_probability": 0.3}))
    a, b, expected = divmod(first, 2**32)[::-1], divmod(second, 2**32)[::-1], []
    for t, token in enumerate(tokens):
        context = murmur(*tokens[max(0, t - width) : t])
        key = a if murmur(*a, *b, context) < int(0.3 * 2**32) else b
        expected.append((murmur(*key, context, token) + 0.5) / 2**32)
    assert keyed_pivots(keyed, np.array(tokens, dtype=np.uint32)).values.tolist() == expected


def step(state, *words):
    for word in words:
        state = ((state + word) * 6364136223846793005 + 1 + 2**63) % 2**64 - 2**63
    return state


@given(
    tokens=TOKENS,
    keys=st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=4, unique=True),
    size=st.sampled_from([None, 1000, 2**16]),
)
def test_synthid(tokens, keys, size):
    config, padded = {"keys": keys, "ngram_len": 3}, [0, 0, *tokens]
    if size:
        keyed = keyed_of(spotmark.Profile("hf-synthid", config | {"sampling_table_size": size}))
        first, table = 1, torch.randint(0, 2, (size,), generator=torch.Generator().manual_seed(0))
    else:
        keyed = keyed_of(spotmark.Profile("sglang-synthid", config))
        packed = b"".join(key.to_bytes(8, "little", signed=True) for key in keys)
        first = int(hashlib.sha256(packed).hexdigest(), 16) % (2**63 - 1)

    def bit(state):
        if size:
            return int(table[state % size])
        for _ in range(12):
            state = step(state, 1) >> 5
        return state >> 30 & 1

    expected = [
        sum(bit(step(first, *padded[t : t + 3], key)) << layer for layer, key in enumerate(keys))
        for t in range(len(tokens))
    ]
    states = keyed.states(np.array(tokens, dtype=np.uint32))
    assert keyed.scores(states, 2 ** np.arange(len(keys))).tolist() == expected


@given(
    seed=st.integers(0, 2**32 - 1), size=st.sampled_from([2, 9, 1000, 50257]), share=st.floats(0, 1)
)
def test_green_lists(seed, size, share):
    count = min(max(1, int(share * size)), size - 1)
    expected = torch.randperm(size, generator=torch.Generator().manual_seed(seed))[:count]
    members = np.unpackbits(mersenne.first_of_permutation(seed, size, count), bitorder="little")
    assert np.flatnonzero(members).tolist() == sorted(expected.tolist())


@given(
    texts=st.lists(st.lists(st.sampled_from([0, -1, 2**32, -(2**63)])), min_size=1, max_size=3),
    start=st.integers(0, 3),
)
def test_strike_repeats(texts, start):
    bounds, inputs = np.cumsum([0, *map(len, texts)]), [each for text in texts for each in text]
    fresh, origins = np.ones(len(inputs), bool), np.arange(len(inputs))
    strike_repeats(np.int64(inputs), bounds[:-1], start, np.uint64(2**63 + 1), fresh, origins)
    for text, at in zip(texts, bounds, strict=False):
        expected = [text.index(each, start) if t >= start else t for t, each in enumerate(text)]
        assert (origins[at : at + len(text)] - at).tolist() == expected
        new = [t == first >= start for t, first in enumerate(expected)]
        assert fresh[at : at + len(text)].tolist() == new


@given(inputs=st.lists(st.integers(-(2**63), 2**63 - 1)), salt=KEY)
def test_tie_breakers(inputs, salt):
    def mixed(number):
        word = (number * 0x9E3779B97F4A7C15 + salt) % 2**64
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            word = (word ^ word >> shift) * factor % 2**64
        return (word >> 11) / 2**53

    found = tie_breakers(np.arange(len(inputs)), np.array(inputs, np.int64), np.uint64(salt))
    assert found.tolist() == [[t, mixed(each)] for t, each in enumerate(inputs)]


def test_states_that_share_a_table_row_count_once():
    keyed = keyed_of(spotmark.Profile("hf-synthid", {"keys": [7, 8], "ngram_len": 2}))
    tokens = np.array([5, 6, 5 + 2**16, 6], dtype=np.uint32)
    assert keyed_pivots(keyed, tokens).scored.tolist() == [False, True, True, False]


@given(tokens=TOKENS, key=KEY)
def test_vllms_two_keys_are_derived_from_one(tokens, key):
    def values(**config):
        return keyed_pivots(
            keyed_of(spotmark.Profile("vllm", config)), np.array(tokens, np.uint32)
        ).values

    digests = (
        hashlib.sha256(label + key.to_bytes(8)).hexdigest() for label in (b"key_a", b"key_b")
    )
    expected = [values(key=int(digest[:16], 16)).tolist() for digest in digests]
    assert values(key=key, algorithm="dual_key_gumbel").T.tolist() == expected
