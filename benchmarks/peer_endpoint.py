"""An endpoint like vLLM's example: its detector behind FastAPI. The argument is the port."""

import sys
from dataclasses import asdict
from typing import Annotated

import uvicorn
from fastapi import Body, FastAPI
from news_corpus import KEY, TOKENIZER
from peer import vllm_watermarking
from tokenizers import Tokenizer

app, tokenizer = FastAPI(), Tokenizer.from_pretrained(TOKENIZER)
detector = vllm_watermarking().GumbelWatermarkDetector(KEY)


@app.post("/detect")
def detect(text: Annotated[str, Body(embed=True)]) -> dict:
    return asdict(detector.detect(tokenizer.encode(text, add_special_tokens=False).ids))


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]))
