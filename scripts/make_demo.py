"""Write the demo's files: public-domain prose around edited output of `spotmark generate`."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

FOLDER = Path(__file__).parent.parent / "src/spotmark/demo"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENGINE_CONFIG = '{"key": 18540809}\n'  # Walden's date of publication.
PROMPT = "Describe a quiet pond in the woods in autumn, in one long paragraph."
SAMPLING = ["--temperature", "0.9", "--top-p", "0.95", "--max-new-tokens", "170", "--seed", "0"]

# Henry David Thoreau, Walden (1854), "The Ponds".
BEFORE = (
    "The shore is irregular enough not to be monotonous. I have in my mind's eye the western, "
    "indented with deep bays, the bolder northern, and the beautifully scalloped southern shore, "
    "where successive capes overlap each other and suggest unexplored coves between. The trees "
    "have ample room to expand on the water side, and each sends forth its most vigorous branch "
    "in that direction. There are few traces of man's hand to be seen. The water laves the shore "
    "as it did a thousand years ago.\n\n"
)
AFTER = (
    "\n\nA lake is the landscape's most beautiful and expressive feature. It is earth's eye; "
    "looking into which the beholder measures the depth of his own nature. The fluviatile trees "
    "next the shore are the slender eyelashes which fringe it, and the wooded hills and cliffs "
    "around are its overhanging brows.\n"
)
REWORDINGS = {
    "autumn": "fall",
    "gentle": "mild",
    "peaceful": "restful",
    "quiet": "hushed",
    "serene": "placid",
    "small": "little",
    "soft": "faint",
    "sound": "noise",
    "surface": "face",
    "tranquil": "calm",
    "vibrant": "bright",
}


def generate() -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "watermark.json").write_text(ENGINE_CONFIG)
        init = ["init", "--format", "vllm", "--engine-config", "watermark.json"]
        for arguments in [*init, "--tokenizer", MODEL], ["generate", PROMPT, *SAMPLING]:
            command = [sys.executable, "-m", "spotmark", *arguments]
            output = subprocess.check_output(command, cwd=folder, text=True)
    return output[: output.rindex(".") + 1].strip()


def tokenizer_for(text: str) -> str:
    """The model's tokenizer less all that `text` cannot use, so the demo needs no download."""
    full = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    encoding = full.encode(text, add_special_tokens=False)
    pieces = set(encoding.tokens)
    definition = json.loads(full.to_str())
    model = definition["model"]
    model["vocab"] = {
        token: i for token, i in model["vocab"].items() if any(token in piece for piece in pieces)
    }
    model["merges"] = [pair for pair in model["merges"] if "".join(pair) in model["vocab"]]
    definition["added_tokens"] = []
    pruned = json.dumps(definition, ensure_ascii=False, separators=(",", ":"))
    assert Tokenizer.from_str(pruned).encode(text, add_special_tokens=False).ids == encoding.ids
    return pruned + "\n"


def main() -> None:
    pattern = rf"\b({'|'.join(REWORDINGS)})\b"
    edited, changes = re.subn(pattern, lambda word: REWORDINGS[word[0]], generate())
    text = BEFORE + edited + AFTER
    truth = {
        "spans": [[len(BEFORE), len(BEFORE) + len(edited)]],
        "story": (
            "The sample is from Thoreau's Walden (1854), with an answer from "
            f"{MODEL.split('/')[1]} pasted in. The answer was marked in vLLM's format, and then "
            f"{changes} of its {len(edited.split())} words were changed."
        ),
    }
    files = {
        "sample.txt": text,
        "truth.json": json.dumps(truth, indent=2) + "\n",
        "watermark.json": ENGINE_CONFIG,
        "tokenizer.json": tokenizer_for(text),
    }
    for name, content in files.items():
        (FOLDER / name).write_text(content, encoding="utf-8")


if __name__ == "__main__":
    main()
