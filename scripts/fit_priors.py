"""Fit src/spotmark/stats/prior/priors.json on the benchmark's fitting set.

    python scripts/fit_priors.py [PART ...]

Each part is fitted with the earlier ones in place. It needs the extra `generate` and the dependency
group `benchmark`. The last four parts run five models, for about 25 minutes of one core.
"""

import json
import sys
from pathlib import Path
from typing import Any

from prior_stages import assists, places, scenarios, verdict
from prior_stages.samples import answers

from spotmark._base.writing import write_file
from spotmark.stats.edit_model.hypotheses import hypotheses
from spotmark.stats.prior.priors import priors
from spotmark.stats.prior.reference import builtin_reference

OUTPUT = Path(__file__).parent.parent / "src/spotmark/stats/prior/priors.json"
VERSION = 1  # Results name it. Raise it when a release's numbers change.
PARTS = {
    "score_factors": verdict.fit_score_factors,
    "marks": scenarios.fit_marks,
    "verdict": scenarios.fit_verdict,
    "ratio_share": verdict.fit_ratio_share,
    "budget": places.fit_budget,
    "layouts": places.fit_layouts,
    "edit_weights": assists.fit_edit_weights,
    "writer_weights": assists.fit_writer_weights,
    "assisted_factors": assists.fit_assisted_factors,
    "power_weights": assists.fit_power_weights,
}


def to_json(parts: dict[str, Any]) -> str:
    """Write the parts with a row of a table on each line, and floats to four digits."""
    rounded = json.loads(json.dumps(parts), parse_float=lambda text: float(f"{float(text):.4g}"))
    lines = []
    for name, part in rounded.items():
        if isinstance(part, list) and isinstance(part[0], list | dict):
            lines.append(f'"{name}": [\n ' + ",\n ".join(map(json.dumps, part)) + "\n]")
        else:
            lines.append(f'"{name}": {json.dumps(part)}')
    return "{\n" + ",\n".join(lines) + "\n}\n"


def main() -> None:
    """Fit the named parts, or all of them, and save the file after each."""
    if not set(sys.argv[1:]) <= PARTS.keys():
        sys.exit(f"{__doc__}\nThe parts are: {', '.join(PARTS)}.")
    for name in sys.argv[1:] or PARTS:
        print(f"Fitting {name}", file=sys.stderr)
        write_file(OUTPUT, to_json(priors() | {"version": VERSION, name: PARTS[name]()}))
        for cached in priors, builtin_reference, hypotheses, answers:
            cached.cache_clear()  # A profile keeps its reference, so the answers go too.


if __name__ == "__main__":
    main()
