"""The entry point of the `spotmark` command."""

import gc


def main() -> None:
    # Numba's import makes some 200,000 objects that live to the end. Searching them for cycles,
    # as they arrive and again at exit, is a good part of a short run.
    gc.set_threshold(500_000)
    from spotmark.cli.main import run

    try:
        run()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
