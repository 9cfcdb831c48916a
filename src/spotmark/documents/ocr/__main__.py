"""This program takes a picture on standard input, and writes its text or an error as JSON."""

import json
import os
import subprocess
import sys

if __name__ == "__main__":
    command = ["tesseract", "-", "-", "-l", sys.argv[1]]
    env = os.environ | {"OMP_THREAD_LIMIT": "1"}
    process = subprocess.run(command, input=sys.stdin.buffer.read(), capture_output=True, env=env)
    result: dict[str, object] = {"error": "It is a picture in which no text was recognized."}
    if text := process.stdout.decode().strip():
        result = {"text": text, "spans": [], "page_starts": [], "not_checked": []}
        result["ocr_language"] = sys.argv[1]
    json.dump(result, sys.stdout)
