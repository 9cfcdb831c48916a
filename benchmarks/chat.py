"""Real chat answers: the share that is found with no model, a small one, and their own."""

import pickle
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
from trials import Answer, Data, print_table

import spotmark
from spotmark.assist.local import LocalAssist
from spotmark.assist.prompts import as_messages
from spotmark.assist.view import View
from spotmark.documents.document import Document
from spotmark.generation.writer import Sampling, Writer
from spotmark.pipeline.assist_features import AssistFeatures, read_features
from spotmark.pipeline.engine import Engine
from spotmark.pipeline.inputs import Prompt
from spotmark.pipeline.pivots import read_pivots
from spotmark.pipeline.setup import Setup
from spotmark.profiles.keyring import Keyring
from spotmark.profiles.profile import loaded
from spotmark.stats.detection import TESTS

SMALL, LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "1.7B"))
KINDS = "essay", "markdown", "rewrite", "code", "math"
# The test, the assist model, and whether it is given the prompt.
ROWS = {
    "The engines' sum test": ("sum", None, False),
    "No model": ("auto", None, False),
    "A 135M model": ("auto", SMALL, False),
    "The 1.7B model": ("auto", LARGE, False),
    "and the prompt": ("auto", LARGE, True),
}

_CONFIGS = {
    "vllm": lambda rng: {"key": int(rng.integers(2**63))},
    "sglang": lambda rng: {"key": rng.bytes(8).hex(), "key_b": rng.bytes(8).hex()},
    "inverse": lambda rng: {"key": rng.bytes(16).hex(), "vocab_size": 49152},
    "hf-synthid": lambda rng: {"keys": rng.choice(1000, 30, False).tolist(), "ngram_len": 5},
    "sglang-synthid": lambda rng: {"keys": rng.integers(2**63, size=30).tolist()},
}


class Remembering(LocalAssist):
    """Keeps its views in build/. That of a text also serves for any start of it."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._folder = Path(__file__).parent.parent / "build/views" / name
        self._folder.mkdir(parents=True, exist_ok=True)
        self._known = [pickle.loads(file.read_bytes()) for file in self._folder.iterdir()]

    def predict(self, ids: list[int], count: int) -> View:
        for whole, view in self._known:
            if whole[: len(ids)] == ids and len(whole) - len(view.ids) == len(ids) - count:
                return View(
                    view.ids[:count], view.log_probabilities[:count], view.spellings[:count]
                )
        self._known.append((ids, view := super().predict(ids, count)))
        (self._folder / str(hash((count, *ids)))).write_bytes(pickle.dumps(self._known[-1]))
        return view


_assist = cache(Remembering)


def check(row: str, answer: Answer, text: str, *, localize: bool = False) -> spotmark.Result:
    test, model, prompted = ROWS[row]
    setup = Setup.of(Keyring.of([answer.profile]), 0.001, test=test)
    prompt = Prompt(messages=as_messages(answer.prompt if prompted else None))
    engine = Engine(replace(setup, assist=model and _assist(model)))
    return engine.check(Document(text), prompt, localize="always" if localize else "never")


def found(row: str, cases: list[tuple[Answer, str]]) -> float:
    return np.mean([check(row, *case).verdict == "watermarked" for case in cases])


def opening(answer: Answer, length: int) -> str:
    [tokens] = loaded(answer.profile).tokenizer.tokenize([answer.text], offsets=True)
    return answer.text[: tokens.ends[:length][-1]]


def on_answers(data: Data) -> None:
    answers = data.chat_answers

    def cells(row: str) -> list[object]:
        whole = found(row, [(each, each.text) for each in answers])
        starts = (found(row, [(each, opening(each, n)) for each in answers]) for n in (50, 100))
        kinds = (found(row, [(a, a.text) for a in answers if a.kind == kind]) for kind in KINDS)
        return [row, *starts, whole, *kinds]

    print_table(f"Evidence | 50 tokens | 100 | Whole | {' | '.join(KINDS)}", map(cells, ROWS))


def on_changed_answers(data: Data) -> None:
    """The first 100 tokens of every second answer, as the large model is slow."""
    rng, answers = np.random.default_rng(0), data.chat_answers[::2]
    words = re.findall(r"[a-z]+", " ".join(data.texts))

    def changed(text: str) -> str:
        return re.sub(r"\w+", lambda m: rng.choice(words) if rng.random() < 0.1 else m[0], text)

    def pasted(text: str) -> str:
        before, after = (" ".join(data.texts[i].split()[:50]) for i in rng.choice(100, 2, False))
        return f"{before}\n\n{text}\n\n{after}"

    forms = [
        [(each, form(opening(each, 100))) for each in answers] for form in (str, changed, pasted)
    ]
    print_table(
        "Evidence | Unedited | One word in ten changed | Between 50 words of news on each side",
        ([row, *(found(row, cases) for cases in forms)] for row in ROWS),
    )


def on_formats(data: Data) -> None:
    """The 135M model's answers, read by itself with their prompts. `inverse` has no engine."""
    answers, config = data.engine_texts, {"key": "5a" * 16, "vocab_size": 49152}
    profile, prompts = spotmark.Profile("inverse", config, SMALL), [a.prompt for a in answers[:4]]
    writer, sampling = Writer(SMALL), Sampling(max_new_tokens=250, temperature=0.8)
    texts = map(writer.decode, writer.complete(prompts, profile, sampling, seed=0))
    answers = answers + [
        Answer("inverse", None, *a, profile) for a in zip(prompts, texts, strict=True)
    ]

    def log10_ps(answer: Answer) -> list[float]:
        own = loaded(answer.profile)
        ids = own.tokenizer.tokenize([answer.text], offsets=False)[0].ids[:100]
        sight = read_features(_assist(SMALL), own, [(ids, as_messages(answer.prompt))])
        each = (read_pivots(own, ids, None, s) for s in (None, sight._replace(view=None), sight))
        return [TESTS["auto"].evidence(pivots).log_p / np.log(10) for pivots in each]

    print_table(
        "Answers of | No model | Probabilities | And rivals",
        (
            [name, *np.mean([log10_ps(a) for a in answers if a.source == name], axis=0)]
            for name in dict.fromkeys(answer.source for answer in answers)
        ),
    )


def on_power(data: Data) -> None:
    """`power` is given only where nothing is found, so it is read under another key."""
    other = spotmark.Profile("vllm", {"key": 2**40 + 1}, SMALL)

    def cells(row: str) -> Iterator[list[object]]:
        cases = [(a, opening(a, n)) for a in data.chat_answers for n in (50, 100, 10**6)]
        powers = np.array([check(row, replace(a, profile=other), t).power or 0 for a, t in cases])
        for label, chosen in ("under 0.5", powers < 0.5), ("0.5 or more", powers >= 0.5):
            some = [cases[i] for i in np.flatnonzero(chosen)]
            yield [row, label, len(some), powers[chosen].mean(), found(row, some)]

    rows = (each for row in list(ROWS)[2:] for each in cells(row))
    print_table("Evidence | Stated power | Texts | Its mean | Found", rows)


def on_false_alarms(data: Data) -> None:
    """The model reads each text once, and the key varies. To another key, an answer is unmarked."""
    rng, answers = np.random.default_rng(0), data.chat_answers
    profile = loaded(answers[0].profile)

    def ids_of(texts: list[str]) -> list[np.ndarray]:
        return [each.ids[:100] for each in profile.tokenizer.tokenize(texts, offsets=False)]

    def seen_by(
        model: str, prompts: list[str | None]
    ) -> Callable[[int, np.ndarray], AssistFeatures]:
        return lambda i, ids: read_features(
            _assist(model), profile, [(ids, as_messages(prompts[i]))]
        )

    def nonsense(_: int, ids: np.ndarray) -> AssistFeatures:
        listed = np.column_stack([ids, rng.integers(30, size=(len(ids), 20))]).astype(np.uint32)
        view = View(listed, -rng.exponential(4, size=listed.shape), [])
        return AssistFeatures(view.surprisals, 2, view)

    chat, prompts = ids_of([each.text for each in answers]), [each.prompt for each in answers]
    cases = {
        "Chat answers, no model": (chat, lambda *_: None),
        "News, a 135M model": (ids_of(data.texts), seen_by(SMALL, [None] * 100)),
        "Chat answers, their model and prompt": (chat, seen_by(LARGE, prompts)),
        "Chat answers, 135M and a wrong prompt": (chat, seen_by(SMALL, prompts[::-1])),
        "Chat answers, random candidates": (chat, nonsense),
    }

    def cells(name: str, format_name: str = "vllm") -> list[object]:
        (texts, see), p_values = cases[name], []
        sights = [see(i, ids) for i, ids in enumerate(texts)]
        for _ in range(-(-100_000 // len(texts))):
            keyed = loaded(spotmark.Profile(format_name, _CONFIGS[format_name](rng)))
            p_values += [
                TESTS["auto"].evidence(read_pivots(keyed, ids, None, sight)).p_value
                for ids, sight in zip(texts, sights, strict=True)
            ]
        rates = (f"{np.mean(np.less_equal(p_values, a)):.5f}" for a in (0.01, 0.001, 0.0001))
        return [name, format_name, f"{len(p_values):,}", *rates]

    others = (cells("Chat answers, their model and prompt", name) for name in list(_CONFIGS)[1:])
    columns = "Text and assist | Format | Pairs | Flagged at 0.01 | 0.001 | 0.0001"
    print_table(columns, chain(map(cells, cases), others))


def on_cost(data: Data) -> None:
    assist, answers = LocalAssist(SMALL), data.chat_answers[::8]
    setup, predict = Setup.of(Keyring.of([answers[0].profile]), 0.001), assist.predict
    seconds = []

    def timed(ids: list[int], count: int) -> View:
        start, view = time.perf_counter(), predict(ids, count)
        seconds.append(time.perf_counter() - start)
        return view

    assist.predict, setup = timed, replace(setup, assist=assist)
    for _ in range(2):  # The first round builds the tables.
        seconds.clear()
        start = time.perf_counter()
        for answer in answers:
            Engine(setup).check(Document(answer.text))
    own = time.perf_counter() - start - sum(seconds)
    row = [f"{1000 * each / len(answers):.1f} ms" for each in (sum(seconds), own)]
    print_table(
        "The 135M model, an answer | The rest of a check | Ratio", [[*row, own / sum(seconds)]]
    )
