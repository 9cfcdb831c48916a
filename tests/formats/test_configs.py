"""Configs, and the keys in them."""

import pickle
import traceback

import pytest
from support import FORMATS, HEX_KEY, KEY, keyed_of, profile_of

import spotmark


def pivots(profile):
    return spotmark.Verifier(profile).check(token_ids=list(range(12))).tokens.pivot.tolist()


def test_a_vllm_key_in_quotes_is_decimal():
    assert pivots(profile_of("vllm", key="10")) == pivots(profile_of("vllm", key=10))
    assert pivots(profile_of("vllm", key="10")) != pivots(profile_of("vllm", key=16))


@pytest.mark.parametrize("saved", ["{}", " {}\r\n", "\ufeff{}\n"])
def test_a_key_file_gives_the_same_large_key(tmp_path, saved):
    (tmp_path / "key").write_text(saved.format(KEY), encoding="utf-8")
    from_file = spotmark.Profile("vllm", {"key_file": "key"}, config_folder=tmp_path)
    assert pivots(from_file) == pivots(profile_of("vllm"))
    assert pivots(from_file) != pivots(profile_of("vllm", key=KEY + 1))


def test_a_key_file_with_more_than_a_key_is_refused(tmp_path):
    (tmp_path / "key").write_text(f"KEY={KEY}")
    with pytest.raises(spotmark.ConfigError, match="one decimal number") as error:
        spotmark.Profile("vllm", {"key_file": str(tmp_path / "key")})
    assert str(KEY) not in str(error.value)


@pytest.mark.parametrize(
    ("name", "config", "named"),
    [
        ("vllm", {"key": KEY, "context_width": 0}, "'context_width'"),
        ("vllm", {"key": KEY, "context_width": KEY}, "'context_width'"),
        ("vllm", {"key": KEY, "context_window": 4}, "'context_window'. Did you mean"),
        ("vllm", {str(KEY): "key"}, "unknown field"),
        ("vllm", {"key": KEY * 10}, "'key'"),
        ("vllm", {"key": -KEY}, "'key'"),
        ("vllm", {"key": float(KEY)}, "'key'"),
        ("vllm", {"key": True}, "'key'"),
        ("vllm", {"key": HEX_KEY}, "decimal"),
        ("vllm", {}, "exactly one"),
        ("vllm", {"key": KEY, "key_file": "key"}, "exactly one"),
        ("vllm", {"key_file": str(KEY)}, "'key_file'"),
        ("vllm", {"key": KEY, "prf": "other"}, "'prf'"),
        ("vllm", {"key": KEY, "alpha": 2}, "'alpha'"),
        ("vllm", {"key": KEY, "algorithm": "synthid"}, "dual_key_gumbel"),
        ("gumbel", {}, "no default key"),
        ("gumbel", {"key": KEY}, "hex"),
        ("gumbel", {"key": HEX_KEY[:-2]}, "32 to 128"),
        ("gumbel", {"key": HEX_KEY, "context_width": 0}, "'context_width'"),
        ("gumbel", {"key": HEX_KEY, "prf": "spotmark-gumbel-v2"}, "'prf'"),
        ("vlm", {"key": KEY}, "gumbel, hf-greenlist, .*, vllm"),
        ("vllm", KEY, "must be a dict"),
    ],
)
def test_a_bad_config_names_the_field_and_not_the_key(name, config, named):
    with pytest.raises(spotmark.ConfigError, match=named) as error:
        spotmark.Profile(name, config)
    shown = "".join(traceback.format_exception(error.value))
    assert str(KEY)[:8] not in shown
    assert HEX_KEY[:8] not in shown


@pytest.mark.parametrize(
    ("name", "key"), [("vllm", 42), ("vllm", 15485863), ("gumbel", bytes(range(16)).hex())]
)
def test_a_published_key_draws_a_warning(name, key):
    with pytest.warns(spotmark.SpotmarkWarning, match="anyone can forge") as caught:
        profile_of(name, key=key)
    assert str(key) not in str(caught[0].message)


@pytest.mark.parametrize("name", FORMATS)
def test_no_repr_or_result_holds_the_key(name):
    profile = profile_of(name)
    verifier = spotmark.Verifier(profile)
    result = verifier.check(token_ids=list(range(60)))
    shown = repr(
        [profile, vars(profile), vars(keyed_of(profile)), verifier, vars(verifier), result]
    )
    for secret in str(KEY), f"{KEY:x}", HEX_KEY:
        assert secret not in shown + result.to_json(tokens=True)


@pytest.mark.parametrize("name", FORMATS)
def test_a_verifier_can_be_sent_to_another_process(name):
    verifier = spotmark.Verifier(profile_of(name))
    result = verifier.check("A sentence that is checked before and after pickling.")
    copy = pickle.loads(pickle.dumps(verifier))
    assert copy.check("A sentence that is checked before and after pickling.") == result
