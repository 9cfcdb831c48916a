"""From a text to a result, one file a step. `way.check` is the whole of it."""
