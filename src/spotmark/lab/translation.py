"""Round-trip translation, with any pair of sequence-to-sequence models."""

import re
from collections.abc import Sequence

from spotmark.errors import needs_extra

OPUS_MT = "Helsinki-NLP/opus-mt-en-fr", "Helsinki-NLP/opus-mt-fr-en"
_SENTENCE_GAP = re.compile(r"((?<=[.!?])\s+|\s*\n\s*)")
_LONGEST_SENTENCE = 256  # Tokens. These models were trained on single sentences.
_BATCH = 32


class RoundTrip:
    """A function from an English text to its translation into another language and back.

    It translates a sentence at a time, and keeps the white space between sentences. Decoding is
    greedy, so a text always gives the same result.

    Args:
        forward: The hub name or folder of a sequence-to-sequence model that translates English.
        backward: That of one that translates back. It may be the same.
        language: The other language. A model of the T5 family is told which way to translate, and
            any other must know by itself.
        device: The PyTorch device for the models.

    Raises:
        MissingExtraError: The extra spotmark[generate] is not installed.
        ConfigError: A model cannot be loaded.

    Example:
        >>> round_trip = RoundTrip()  # doctest: +SKIP
        >>> edited = round_trip("The shop opens at nine.")  # doctest: +SKIP
    """

    def __init__(
        self,
        forward: str = OPUS_MT[0],
        backward: str = OPUS_MT[1],
        *,
        language: str = "French",
        device: str | None = None,
    ) -> None:
        """Load the models."""
        self._forward = _Translator(forward, device)
        self._backward = self._forward if backward == forward else _Translator(backward, device)
        self._language = language

    def __call__(self, text: str) -> str:
        """Return the text after translation there and back."""
        pieces = split_sentences(text)
        foreign = self._forward(pieces[::2], f"translate English to {self._language}: ")
        pieces[::2] = self._backward(foreign, f"translate {self._language} to English: ")
        return "".join(pieces)


def split_sentences(text: str) -> list[str]:
    """Split a text into sentences, at even indices, and the white space between, at odd ones."""
    return _SENTENCE_GAP.split(text)


class _Translator:
    """A sequence-to-sequence model, which decodes greedily so that its output can be repeated."""

    def __init__(self, name: str, device: str | None = None) -> None:
        """Load the model from a hub name or a folder."""
        with needs_extra("generate"):
            import transformers

            from spotmark._base.models import load_model

        loader = transformers.AutoModelForSeq2SeqLM
        self._model, self._tokenizer = load_model(loader, name, "translator", device)

    def __call__(self, sentences: Sequence[str], instruction: str) -> list[str]:
        """Translate each sentence, and keep blank ones. Only a T5 model gets the instruction."""
        prefix = instruction if "t5" in self._model.config.model_type else ""
        translated = {sentence: sentence for sentence in sentences}
        # By length, so that a batch needs little padding.
        queue = sorted(filter(str.strip, translated), key=len)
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
            translated.update(zip(batch, answers, strict=True))
        return [translated[sentence] for sentence in sentences]
