"""Round-trip translation, with any pair of sequence-to-sequence models."""

import re
from collections.abc import Sequence

from spotmark.errors import needs_extra

OPUS_MT = "Helsinki-NLP/opus-mt-en-fr", "Helsinki-NLP/opus-mt-fr-en"
_SENTENCE_GAP = re.compile(r"((?<=[.!?])\s+|\s*\n\s*)")
_LONGEST_SENTENCE = 256  # Tokens. These models were trained on single sentences.
_BATCH = 32


class RoundTrip:
    """Translates text into `language` and back to English, a sentence at a time.

    A model of the T5 family is told which way to translate. Any other must know by itself.
    """

    def __init__(
        self,
        forward: str = OPUS_MT[0],
        backward: str = OPUS_MT[1],
        *,
        language: str = "French",
        device: str | None = None,
    ) -> None:
        self._forward = Rewriter(forward, device)
        self._backward = self._forward if backward == forward else Rewriter(backward, device)
        self._language = language

    def __call__(self, text: str) -> str:
        pieces = split_sentences(text)
        foreign = self._forward(pieces[::2], f"translate English to {self._language}: ")
        pieces[::2] = self._backward(foreign, f"translate {self._language} to English: ")
        return "".join(pieces)


def split_sentences(text: str) -> list[str]:
    """Sentences at the even places, and the white space between them at the odd ones."""
    return _SENTENCE_GAP.split(text)


class Rewriter:
    """A sequence-to-sequence model, decoding greedily so that its output can be repeated."""

    def __init__(self, name: str, device: str | None = None) -> None:
        with needs_extra("generate"):
            import transformers

            from spotmark._base.models import load_model

        loader = transformers.AutoModelForSeq2SeqLM
        self._model, self._tokenizer = load_model(loader, name, "translator", device)

    def __call__(self, sentences: Sequence[str], instruction: str) -> list[str]:
        prefix = instruction if "t5" in self._model.config.model_type else ""
        rewritten = {sentence: sentence for sentence in sentences}
        # By length, so that a batch needs little padding.
        queue = sorted(filter(str.strip, rewritten), key=len)
        for start in range(0, len(queue), _BATCH):
            batch = queue[start : start + _BATCH]
            inputs = self._tokenizer(
                [prefix + sentence for sentence in batch],
                padding=True,
                truncation=True,
                max_length=_LONGEST_SENTENCE,
                return_tensors="pt",
            ).to(self._model.device)
            longest = 10 + inputs.input_ids.shape[1] * 3 // 2
            output = self._model.generate(
                **inputs, do_sample=False, num_beams=1, max_new_tokens=longest
            )
            answers = self._tokenizer.batch_decode(output, skip_special_tokens=True)
            rewritten.update(zip(batch, answers, strict=True))
        return [rewritten[sentence] for sentence in sentences]
