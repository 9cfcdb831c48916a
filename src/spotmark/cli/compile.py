"""The `spotmark compile` command, which runs every kernel once on made-up input."""

from spotmark.cli import common
from spotmark.errors import ConfigError


def compile_kernels() -> None:
    """Compile the kernels now, so that no later run has to."""
    import numpy as np

    from spotmark._base.kernels import writable_cache_folder
    from spotmark.formats.registry import BUILT_IN, format_named
    from spotmark.formats.rivals import Replayable
    from spotmark.pipeline.pivots import read_pivots
    from spotmark.profiles.profile import Profile, loaded
    from spotmark.stats.detection.combined import ScreenedTest
    from spotmark.stats.laws.tails import log_gamma_tails
    from spotmark.stats.localization.sentences import chances_by_sentence
    from spotmark.stats.prior.boilerplate import frequent_phrases
    from spotmark.text.readings import find_readings
    from spotmark.verifier import Verifier

    if (folder := writable_cache_folder()) is None:
        raise ConfigError("No folder can keep the kernels. Set NUMBA_CACHE_DIR to a writable one.")
    rng = np.random.default_rng(0)
    profiles = []
    ids = np.arange(1200, dtype=np.uint32) % 997
    for name in common.progress(list(BUILT_IN), "Compiling the formats"):
        keyed = format_named(name)
        size = {"vocab_size": 1000} if keyed.needs_vocab_size else {}
        device = {"device": "cpu"} if keyed.draws_on_the_device else {}
        profiles.append(Profile(name, keyed.fresh_config(4, 1000) | size | device))
        if (sampler := loaded(profiles[-1]).keyed).embeds:
            # A short mark under each format makes the last checks look for passages.
            for t in range(100 * len(profiles), 100 * len(profiles) + 10):
                ids[t] = sampler.choose(ids[t - 4 : t], rng.random(1000, dtype=np.float32))
        if isinstance(sampler, Replayable):
            sampler.replay(ids[None, :4], ids[None, :2], np.full((1, 3), 1 / 3))
        Verifier(profiles[-1]).check_many(token_ids=[ids], localize=False)
    for name in "hf-greenlist", "hf-synthid":
        on_a_gpu = format_named(name).fresh_config(1, 1000) | {"device": "T4"}
        size = {"vocab_size": 1000} if name == "hf-greenlist" else {}
        loaded(Profile(name, on_a_gpu | size)).keyed.draw(ids)
    common.say("Compiling the statistics")
    Verifier(profiles * 3).check(token_ids=ids)
    Verifier(profiles).stream().feed(ids)
    as_in_a_scan = Verifier(profiles, test=ScreenedTest(level=0.001))
    as_in_a_scan.check_many(token_ids=[ids], localize=False)
    for test in "optimal", "trgof":
        verifier = Verifier(profiles, test=test, localizer="aol", fraction="optimal")
        verifier.check(token_ids=ids[200:])
    one_sentence = np.array([0, len(ids)])
    pivots = read_pivots(loaded(profiles[0]), ids)
    chances_by_sentence(pivots, one_sentence, one_sentence, np.ones(1))
    frequent_phrases([ids], 4)
    log_gamma_tails(1, 1.0)  # The checks above may reach it only from within other kernels.
    find_readings("Plain prose.", len)
    print(f"The kernels are in {folder}.")
