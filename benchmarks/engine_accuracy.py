"""The engines' formats: their own texts under one keyring, and false alarms on news."""

from collections import defaultdict

import numpy as np
from trials import VOCABULARY, Data, print_table
from verdicts import p_values

import spotmark
from spotmark import lab


def on_pastes(data: Data) -> None:
    profiles, found = {each.source: each.profile for each in data.engine_texts}, defaultdict(list)
    verifier = spotmark.Verifier(profiles.values())
    for answer in data.engine_texts:
        alone = verifier.check(answer.text)
        right = (alone.verdict, alone.profile) == ("watermarked", answer.source)
        for before, after in zip(data.texts[:10], data.texts[10:], strict=False):
            parts = f"{before}\n\n", answer.text, f"\n\n{after}"
            truth = np.repeat([False, True, False], list(map(len, parts)))
            shown = np.zeros_like(truth)
            for passage in verifier.check("".join(parts)).passages:
                shown[passage.start : passage.end] = True
            iou = lab.token_metrics(shown, truth).iou
            found[answer.source].append([right, alone.log10_p, alone.fraction.estimate, iou])
    print_table(
        "Texts of | Found under its profile | Mean log10 p | Fraction | Passage IoU in news",
        ([name, *np.mean(each, axis=0)] for name, each in found.items()),
    )


def on_false_alarms(data: Data) -> None:
    rng = np.random.default_rng(0)

    def profile(kind: str) -> spotmark.Profile:
        keys = rng.integers(2**63, size=20).tolist()
        green = {"hashing_key": keys[0], "vocab_size": VOCABULARY}
        config = {
            "vllm": {"key": keys[0]},
            "vllm dual": {"key": keys[0], "algorithm": "dual_key_gumbel"},
            "sglang": {"key": f"{keys[0]:x}"},
            "sglang dual": {"key": f"{keys[0]:x}", "key_b": f"{keys[1]:x}"},
            "sglang-synthid": {"keys": keys},
            "hf-synthid": {"keys": rng.permutation(1000)[:20].tolist(), "ngram_len": 5},
            "hf-greenlist": green,
            "hf-greenlist selfhash": green | {"seeding_scheme": "selfhash", "context_width": 4},
        }[kind]
        return spotmark.Profile(kind.split()[0], config)

    def row(kind: str, trials: int, tokens: int | None = None, size: int = 1) -> list[object]:
        texts = [ids[:tokens] for ids in data.articles]
        verifiers = (spotmark.Verifier([profile(kind) for _ in range(size)]) for _ in range(trials))
        found = np.ravel([p_values(verifier, texts) for verifier in verifiers])
        rates = (f"{np.mean(found <= level):.5f}" for level in (0.01, 0.001))
        return [kind + f", {size} keys" * (size > 1), tokens or "all", f"{len(found):,}", *rates]

    cases = [
        *((kind, 300) for kind in ("vllm dual", "sglang", "sglang dual", "hf-synthid")),
        ("sglang-synthid", 200),
        ("hf-greenlist", 150, 100),
        ("hf-greenlist selfhash", 100, 50),
        ("vllm", 100, 200, 100),
    ]
    columns = "Format | First tokens | Trials | Flagged at 0.01 | Flagged at 0.001"
    print_table(columns, (row(*case) for case in cases))
