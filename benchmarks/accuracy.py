"""Print the accuracy tables of docs/benchmarks.md, which also describes the data."""

import argparse
from pathlib import Path

import chat
import engine_accuracy
import marks
import passages
import recovery
import verdicts
from trials import Data

from spotmark._base.models import quieten

TABLES = {
    "chat": chat.on_answers,
    "chat-changed": chat.on_changed_answers,
    "chat-formats": chat.on_formats,
    "chat-power": chat.on_power,
    "chat-alarms": chat.on_false_alarms,
    "chat-cost": chat.on_cost,
    "false-alarms": verdicts.on_false_alarms,
    "engine-alarms": engine_accuracy.on_false_alarms,
    "engine-texts": engine_accuracy.on_pastes,
    "forms": recovery.on_forms,
    "form-alarms": recovery.on_false_alarms,
    "boilerplate": verdicts.on_boilerplate,
    "power": verdicts.on_power,
    "passages": passages.on_pastes,
    "dialogues": passages.on_dialogues,
    "blocks": passages.on_blocks,
    "answers": passages.on_whole_answers,
    "opt": marks.on_opt,
    "gpt2": marks.on_gpt2,
    "natural": marks.on_natural_edits,
    "inverse": marks.on_inverse_transform,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the data files")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    arguments = parser.parse_args()
    quieten()
    data = Data(arguments.folder)
    for name in arguments.only:
        TABLES[name](data)


if __name__ == "__main__":
    main()
