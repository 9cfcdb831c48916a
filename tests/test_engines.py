"""Every engine's format, through the verifier."""

import json
from itertools import pairwise, product

import numpy as np
import pytest
import torch
import transformers
from support import (
    ENGINE_KINDS,
    KEEP_WRITING,
    MODEL,
    PROSE_AFTER,
    PROSE_BEFORE,
    SAMPLING,
    assert_holds_level,
    keyed_of,
    marked_prose,
    overlap,
    random_profile,
    shared_rows,
)

import spotmark
from spotmark.audit.calibrating import fit_prior
from spotmark.profiles.profile import loaded
from spotmark.stats.detection import TESTS
from spotmark.stats.fraction import ESTIMATORS
from spotmark.text.tokenizer import load_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore:.*published key")


@pytest.fixture(scope="module")
def engine_texts():
    rows = shared_rows("data/engine-texts.jsonl")
    profiles = {
        row["format"]: spotmark.Profile(
            row["format"].removesuffix("-gumbel").removesuffix("-dual-key"),
            row["config"],
            row["tokenizer"],
            row["format"],
        )
        for row in rows
    }
    assert len(profiles) == 7
    return rows, profiles


@pytest.mark.slow
def test_one_keyring_names_and_places_every_engines_text(engine_texts):
    (rows, profiles), news = engine_texts, [r["text"] for r in shared_rows("data/human-news.jsonl")]
    verifier, overlaps = spotmark.Verifier(profiles.values()), {name: [] for name in profiles}
    strays, with_undecided = [], []
    for row in rows:
        result = verifier.check(row["text"])
        assert (result.verdict, result.profile) == ("watermarked", row["format"])
        for before, after in zip(news[:10], news[::-1], strict=False):
            result = verifier.check(f"{before}\n\n{row['text']}\n\n{after}")
            passages = result.passages
            start = len(before) + 2
            end = start + len(row["text"])
            overlaps[row["format"]].append(overlap(passages, start, end))
            with_undecided.append(overlap(passages + result.undecided, start, end))
            strays.append(sum(max(start - p.start, 0) + max(p.end - end, 0) for p in passages))
    assert np.mean(np.greater(strays, 0)) <= 0.04
    assert np.mean(with_undecided) >= 0.9
    for name, each in overlaps.items():
        # In the texts that are not Gumbel-max's, many sentences are too weak to stand alone.
        least = {"sglang-synthid": 0.6, "hf-synthid": 0.45, "hf-greenlist": 0.45}.get(name, 0.7)
        assert np.mean(each) >= least, name


def test_every_method_reads_every_format(engine_texts):
    rows, profiles = engine_texts
    for name, profile in profiles.items():
        samples = [np.array(r["token_ids"], dtype=np.uint32) for r in rows if r["format"] == name]
        ids = np.concatenate(samples)
        for test in TESTS:
            # The level is mild, since a score made for uniforms gets little from one bit.
            verifier = spotmark.Verifier(profile, alpha=0.05, test=test)
            assert verifier.check(token_ids=ids).verdict == "watermarked", (name, test)
        for localizer, fraction in product(["spot", "aol", "wiser", "winmax"], ESTIMATORS):
            result = spotmark.Verifier(profile, localizer=localizer, fraction=fraction).check(
                token_ids=ids
            )
            assert result.fraction.estimate > 0.15, (name, fraction)
            assert json.loads(result.to_json(tokens=True))["tokens"]["score"]
        assert spotmark.Verifier(profile).check(token_ids=ids).fraction.estimate > 0.5, name
        assert spotmark.Verifier(profile).stream().feed(ids).verdict == "watermarked"
        texts = [row["text"] for row in rows if row["format"] == name]
        assert fit_prior(loaded(profile), texts, 0.001)[1].power[200].rate == 1


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("hf-synthid", transformers.SynthIDTextWatermarkingConfig(4, list(range(701, 721)))),
        ("hf-greenlist", transformers.WatermarkingConfig(hashing_key=918_273_645)),
        ("hf-greenlist", transformers.WatermarkingConfig(0.25, 3.0, 918_273_645, "selfhash", 3)),
    ],
)
@pytest.mark.slow
def test_transformers_own_watermarks_are_found(writer, name, config):
    torch.manual_seed(0)
    inputs = writer.tokenizer("The harbour master said on Monday that", return_tensors="pt")
    settings = SAMPLING | KEEP_WRITING | {"top_k": 40, "watermarking_config": config}
    text = writer.decode(writer.model.generate(**inputs, **settings, max_new_tokens=130)[0, -130:])
    added = {"vocab_size": 50257} if name == "hf-greenlist" else {}
    verifier = spotmark.Verifier(spotmark.Profile(name, config.to_dict() | added, MODEL))
    result, start = (
        verifier.check(f"{PROSE_BEFORE}\n\n{text}\n\n{PROSE_AFTER}"),
        len(PROSE_BEFORE) + 2,
    )
    assert result.verdict == "watermarked"
    assert overlap(result.passages, start, start + len(text)) > 0.7
    assert verifier.check(PROSE_BEFORE).verdict == "not_found"


def test_an_exported_table_reads_what_another_device_marked(tmp_path):
    config = {"keys": list(range(701, 721)), "ngram_len": 5}
    # Another seed stands in for another device: only the table differs.
    marker = transformers.SynthIDTextWatermarkingConfig(**config, sampling_table_seed=1)
    processor, ids = marker.construct_processor(300, "cpu"), torch.zeros(1, 1, dtype=torch.long)
    torch.manual_seed(0)
    for _ in range(100):
        ids = torch.cat([ids, processor(ids, torch.randn(1, 300)).softmax(-1).multinomial(1)], 1)
    (tmp_path / "table.json").write_text(json.dumps(processor.sampling_table.tolist()))
    verdicts = [
        spotmark.Verifier(spotmark.Profile("hf-synthid", each, config_folder=tmp_path))
        .check(token_ids=ids[0, 1:])
        .verdict
        for each in (config, config | {"sampling_table": "table.json"})
    ]
    assert verdicts == ["not_found", "watermarked"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["vllm/dual", "sglang/dual"])
def test_dual_key_text_is_generated_and_found(writer, kind, rng):
    profile = random_profile(kind, rng, MODEL)
    [text] = marked_prose(writer, profile, ["The oldest house in the village"], length=70)
    assert spotmark.Verifier(profile).check(text).log10_p < -10


def test_vllms_second_key_takes_its_share_of_the_tokens():
    from spotmark.generation.hook import WatermarkProcessor

    config = {"key": 777_777, "algorithm": "dual_key_gumbel", "alpha": 0.3}
    processor = WatermarkProcessor(keyed_of(spotmark.Profile("vllm", config)))
    torch.manual_seed(0)
    processor(torch.zeros(2000, 1, dtype=torch.long), torch.zeros(2000, 500))
    chosen = processor(torch.ones(2000, 5, dtype=torch.long), torch.zeros(2000, 500)).argmax(1)
    assert sorted(chosen.unique(return_counts=True)[1].tolist()) == pytest.approx(
        [600, 1400], abs=70
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ENGINE_KINDS)
def test_the_level_holds_on_prose_over_keys(kind, rng):
    [prose] = load_tokenizer(MODEL).tokenize([f"{PROSE_BEFORE} {PROSE_AFTER}"], offsets=False)
    # SynthID's law and selfhash's table take time for each key. Shuffles give new texts instead.
    keys = 600 if kind in ("vllm/dual", "sglang", "sglang/dual", "hf-greenlist") else 20
    p_values = []
    for _ in range(keys):
        verifier = spotmark.Verifier(random_profile(kind, rng, vocab_size=1000))
        texts = [np.tile(rng.permutation(prose.ids)[:80] % 1000, 3) for _ in range(3000 // keys)]
        p_values += [r.p_value for r in verifier.check_many(token_ids=texts, localize=False)]
    assert_holds_level(p_values, levels=(0.3, 0.05, 0.01, 0.001))


@pytest.mark.parametrize("kind", ENGINE_KINDS)
@pytest.mark.parametrize("prompt", [None, [], [3], [3, 1, 4, 1, 5]])
def test_a_stream_scores_what_a_check_does(kind, prompt, rng):
    verifier = spotmark.Verifier(random_profile(kind, rng, vocab_size=6))
    ids, stream = rng.integers(7, size=150), verifier.stream(prompt_ids=prompt)
    for start, end in pairwise([0, 0, 1, 2, 3, 4, 5, 6, 60, 150]):
        seen = ids[:end]
        assert (
            stream.feed(ids[start:end]).n_scored
            == verifier.check(token_ids=seen, prompt_ids=prompt).n_scored
        )


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("sglang", {"key": 987654}, "hex digits"),
        ("sglang", {"key": "987654", "mixing_probability": 0.3}, "needs a 'key_b'"),
        ("sglang", {"key_b": "987654"}, "'key' must"),
        ("sglang", {"keys": [987654]}, "sglang-synthid"),
        ("sglang-synthid", {"keys": [987654, 987654]}, "all different"),
        ("sglang-synthid", {"keys": [987654, 1.5]}, "a list, each"),
        ("hf-synthid", {"keys": [987654]}, "'ngram_len'"),
        (
            "hf-synthid",
            {"keys": [987654], "ngram_len": 5, "sampling_table": [0, 1]},
            "65,536 zeros",
        ),
        ("hf-greenlist", {"hashing_key": 987654}, "config.json"),
        ("hf-greenlist", {"keys": [987654], "ngram_len": 5}, "hf-synthid"),
    ],
)
def test_bad_configs_name_the_field_and_not_the_key(name, config, message):
    with pytest.raises(spotmark.ConfigError, match=message) as raised:
        spotmark.Profile(name, config)
    assert "987654" not in str(raised.value)
