"""The whole way from a document to a result."""

from spotmark.pipeline.locate import locate
from spotmark.pipeline.pivots import NO_PROMPT, PivotReader, Prompt
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.tokens import TextOrIds, tokenize
from spotmark.pipeline.verdict import assess, conclude, weigh
from spotmark.result import Result


def check(
    setup: Setup, content: TextOrIds, prompt: Prompt = NO_PROMPT, *, localize: bool = True
) -> Result:
    """For input that is known to be valid."""
    # Text to tokens: each reading of it, under each profile's tokenizer.
    [candidates] = tokenize(setup, [content], offsets=localize)
    # Tokens to pivots: what a key and any assist model make of them, read when asked for.
    reader = PivotReader(prompt, setup.assist)
    # Pivots to evidence: each profile's best trial, the strongest first.
    trials = weigh(setup, candidates, reader)
    # Evidence to places: the surviving fraction, the token marks and the passages.
    places = locate(setup, trials, reader) if localize else None
    # The verdict, corrected for all that was tried, with those places.
    return conclude(setup, trials[0], places, assess(setup, trials[0], reader))
