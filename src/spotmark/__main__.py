"""The entry point of the `spotmark` command."""

import gc

from spotmark._base.process import prepare_for_a_short_run


def main() -> None:
    """Run the command, sparing it garbage collection during its imports and at its exit."""
    prepare_for_a_short_run()
    from spotmark.cli.main import run

    try:
        run()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
