"""The check for authors of formats: ours pass it, and each kind of fault fails it."""

import numpy as np
import pytest
from support import assert_holds_level, keyed_of

import spotmark
from spotmark.formats import Draws, Format, check_format
from spotmark.formats.contexts import keyed_pivots
from spotmark.formats.registry import BUILT_IN
from spotmark.formats.sglang import SglangFormat
from spotmark.formats.vllm import VllmFormat
from spotmark.stats import CountLaw


class DualSglang(SglangFormat):
    @classmethod
    def fresh_config(cls, *sizes):
        return super().fresh_config(*sizes) | cls.second_key()


@pytest.mark.parametrize(
    ("name", "config", "width"),
    [
        *((name, None, 4) for name in BUILT_IN if name != "sglang-synthid"),
        pytest.param("sglang-synthid", None, 4, marks=pytest.mark.slow),
        ("hf-greenlist", None, 1),
        ("li", {"seed_way": "skipgram_prf"}, 4),
        ("li", None, 24),
        ("li", None, 14),
        (DualSglang, None, 2),
        ("vllm", {"algorithm": "dual_key_gumbel"}, 1),
    ],
)
def test_no_scored_pivot_of_ours_is_constant_over_keys_or_otherwise_unsound(name, config, width):
    # Ids up to 65,537 would take li a long time, and are no harder for it.
    check_format(
        name, {"vocab_size": 1000} | (config or {}) if name == "li" else config, context_width=width
    )


@pytest.mark.parametrize(("way", "width"), [("skipgram_prf", 1), ("noncomm_prf", 60)])
def test_a_text_built_without_the_key_holds_the_level_in_li(way, width, rng):
    """It has the tokens that score best after the seed that most keys give."""

    def profile(seed):
        return spotmark.Profile("li", {"seed": int(seed), "seed_way": way, "c": width})

    ids = np.uint32([[*[0] * width, token] for token in range(1, 400)])
    values = keyed_pivots(keyed_of(profile(1234)), ids.ravel()).values[width :: width + 1]
    text = np.append(ids[np.argsort(values)[-30:]], rng.integers(1, 400, size=width + 20))
    verifiers = (spotmark.Verifier(profile(k), test="sum") for k in rng.integers(2**62, size=200))
    p_values = [each.check(token_ids=text, localize=False).p_value for each in verifiers]
    assert min(p_values) > 1e-5
    if way == "skipgram_prf":  # After a wide context, the other way leaves nothing to score.
        assert_holds_level(p_values)


class Keyless(VllmFormat):
    def draw(self, tokens):
        return Draws(np.where(tokens == 0, 0.3, super().draw(tokens).values))


class Narrow(VllmFormat):
    def draw(self, tokens):
        return super().draw(tokens % 2**16)


class Skewed(VllmFormat):
    def draw(self, tokens):
        return Draws(super().draw(tokens).values ** 0.8)


class Farsighted(VllmFormat):
    def draw(self, tokens):
        return super().draw(tokens.cumsum(dtype=np.uint32))


class Short(VllmFormat):
    def draw(self, tokens):
        return Draws(super().draw(tokens).values[self.context_width :])


class Careless(VllmFormat):
    def __init__(self, config, folder):
        super().__init__({"key": config["key"]}, folder)
        self.key = config["key"]


class Greedy(VllmFormat):
    def choose(self, context, logits, chance=0.5):
        return int(logits.argmax())


class Green(VllmFormat):
    law = CountLaw(np.array([0.75, 0.25]), np.ones_like)
    choose = Format.choose

    def draw(self, tokens):
        uniforms = super().draw(tokens).values
        return Draws(np.column_stack([uniforms > 0.75, uniforms * 4 % 1]))


class Swapped(Green):
    def draw(self, tokens):
        return Draws(super().draw(tokens).values[:, ::-1])


class Tied(Green):
    def draw(self, tokens):
        return Draws(super().draw(tokens).values * [1, 0] + [0, 0.5])


class Hopeful(Green):
    law = CountLaw(np.array([0.765, 0.235]), np.ones_like)


class Timid(Green):
    law = CountLaw(np.array([0.7, 0.3]), np.ones_like)


class Lawless(Green):
    law = Format.law


class Bare(VllmFormat):
    def draw(self, tokens):
        return super().draw(tokens).values


class Local(VllmFormat):
    def __init__(self, config, folder):
        super().__init__(config, folder)
        self.tilt = lambda p: p


class Broken(VllmFormat):
    def choose(self, context, logits, chance=0.5):
        return logits[10**6]


def test_a_sound_count_passes_and_an_unsound_count_law_is_refused():
    check_format(Green)
    for masses, tilt in [
        ([0.75, 0.25], np.ones_like),
        (np.array([0.75, 0.5]), np.ones_like),
        *((Green.law.masses, t) for t in (2.0, lambda _: 2.0, np.negative, lambda p: p * np.nan)),
    ]:
        with pytest.raises(spotmark.ConfigError, match="CountLaw's"):
            CountLaw(masses, tilt)


@pytest.mark.parametrize(
    ("faulty", "fault"),
    [
        (Keyless, "Many keys give"),
        (Narrow, "Two scored positions"),
        (Skewed, "break its law"),
        (Farsighted, "depends on more"),
        (Short, "one value that its law allows"),
        (Careless, "key shows in a repr.*unknown field"),
        (Greedy, "does not find the mark"),
        *((each, "its law allows") for each in (Swapped, Lawless)),
        *((each, "break its law") for each in (Tied, Hopeful, Timid)),
        (Bare, "must give Draws"),
        (Local, "cannot be pickled"),
        (Broken, "raised IndexError"),
    ],
)
def test_each_kind_of_fault_is_named(faulty, fault):
    with pytest.raises(spotmark.ConfigError, match=fault):
        check_format(faulty)
