"""Each kernel against its plain twin."""

import math

import numpy as np
import plain_formats as plain
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import keyed_of

import spotmark
from spotmark.formats.base import gumbel_argmax
from spotmark.formats.contexts import keyed_pivots
from spotmark.formats.prf import philox, siphash

ids = st.integers(0, 2**32 - 1)
configs = st.one_of(
    st.tuples(st.just("vllm"), st.integers(0, 2**64 - 1)),
    st.tuples(st.just("gumbel"), st.binary(min_size=16, max_size=64).map(bytes.hex)),
)
TWINS = {"vllm": plain.vllm_uniform, "gumbel": plain.gumbel_uniform}
pytestmark = pytest.mark.filterwarnings("ignore:.*published key")


@given(config=configs, tokens=st.lists(ids, max_size=40), width=st.integers(1, 35))
def test_pivots_match_the_twin(config, tokens, width):
    name, key = config
    keyed = keyed_of(spotmark.Profile(name, {"key": key, "context_width": width}))
    pairs = zip(plain.contexts(tokens, width), tokens, strict=True)
    expected = [TWINS[name](key, context, token) for context, token in pairs]
    assert keyed_pivots(keyed, np.array(tokens, dtype=np.uint32)).values.tolist() == expected


@given(config=configs, context=st.lists(ids, min_size=1, max_size=9), size=st.integers(1, 150))
def test_vocabulary_uniforms_match_the_twin(config, context, size):
    name, key = config
    keyed = keyed_of(spotmark.Profile(name, {"key": key, "context_width": len(context)}))
    if name == "vllm":
        uniforms = philox.vocabulary_uniforms(np.uint64(key), np.uint32(context), size)
    else:
        uniforms = siphash.vocabulary_uniforms(*keyed._key.reveal(), np.uint32(context), size)
    assert uniforms.tolist() == [TWINS[name](key, context, token) for token in range(size)]


@given(
    st.lists(
        st.tuples(
            st.floats(-40, 40, width=32) | st.sampled_from([-math.inf, math.nan]),
            st.floats(2**-53, 1 - 2**-53) | st.sampled_from([0.98999, 0.99, 1 - 2**-53]),
        ),
        min_size=1,
    )
)
def test_gumbel_argmax_matches_the_twin(pairs):
    logits, uniforms = zip(*pairs, strict=True)
    fast = gumbel_argmax(np.array(logits, dtype=np.float32), np.array(uniforms))
    assert fast == plain.gumbel_argmax(logits, uniforms)


@given(tokens=st.lists(st.sampled_from([0, 1, 2**32 - 1]), max_size=300), width=st.integers(1, 5))
def test_first_contexts_match_the_twin(tokens, width):
    keyed = keyed_of(spotmark.Profile("vllm", {"key": 7, "context_width": width}))
    pivots = keyed_pivots(keyed, np.array(tokens, dtype=np.uint32))
    fresh, origins = pivots.scored, pivots.origins
    expected = plain.origins(tokens, width)
    assert origins.tolist() == expected
    assert fresh.tolist() == [t >= width and origin == t for t, origin in enumerate(expected)]


def test_the_siphash_twin_gives_the_example_in_the_siphash_paper():
    assert plain.siphash(bytes(range(16)), bytes(range(15))) == 0xA129CA6149BE45E5
