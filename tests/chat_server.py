"""The server of model_server.py with a chat route, on which it samples with a mark."""

import threading
import time
from collections import defaultdict

import torch
from model_server import ModelServer, error
from prometheus_client import CollectorRegistry, Counter, generate_latest

from spotmark.generation.writer import Sampling


class ChatServer(ModelServer):
    """With `on_request`, it is as SGLang with no default_enabled. It takes requests in batches."""

    request_queue_size = 64
    patience = 0.01  # Seconds for which a request waits for others to join its batch.

    def __init__(self, writer, profile, engine="vllm", *, on_request=False, temperature=1.0):
        super().__init__(writer, engine)
        self.profile, self.on_request, self.temperature = profile, on_request, temperature
        self.enforces, self.chats = False, 0
        self.interfere = lambda number, body: None  # Or a status and a reply, in the model's place.
        self.counts = None  # A Counter of vLLM's statuses, if it is to export them.
        self._lock, self._waiting = threading.Lock(), defaultdict(list)

    def answer(self, path, body):
        if path == "/metrics":
            return self.metrics()
        if path != "/v1/chat/completions":
            with self._lock:
                return super().answer(path, body)
        self.chats += 1
        if reply := self.interfere(self.chats, body):
            return reply
        asked = body.get("watermarking")
        if self.engine == "sglang":
            asked = body.get("watermark", {}).get("enabled")
            if (asked and not self.profile) or (asked is False and self.enforces):
                return error(400, "The request conflicts with the server's watermark settings.")
        marks = self.enforces or (not self.on_request if asked is None else asked)
        settings = marks, body.get("temperature", self.temperature), body["max_tokens"]
        if self.counts is not None:
            status = "watermarked" if settings[1] else "skipped"
            self.counts[status if marks else "not_watermarked"] += 1
        job = {"prompt": body["messages"][-1]["content"]}
        self._waiting[settings].append(job)
        time.sleep(self.patience)
        with self._lock:
            if "ids" not in job:
                jobs = [self._waiting[settings].pop() for _ in list(self._waiting[settings])]
                jobs.sort(key=lambda each: each["prompt"])
                rows = self.write([each["prompt"] for each in jobs], *settings)
                for each, ids in zip(jobs, rows, strict=True):
                    each["ids"] = ids
            text = self.writer.decode(job["ids"])
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "length"}
        if body.get("return_token_ids"):
            choice["token_ids" if self.engine == "vllm" else "response_token_ids"] = job["ids"]
        usage = {"prompt_tokens": 1, "completion_tokens": len(job["ids"])}
        usage["total_tokens"] = 1 + len(job["ids"])
        return 200, {"object": "chat.completion", "choices": [choice], "usage": usage}

    def metrics(self):
        if self.counts is None:
            return 404, {"detail": "Not Found"}
        registry = CollectorRegistry()
        labels = ["model_name", "engine", "status"]
        counter = Counter("vllm:watermark_requests", "Finished.", labels, registry=registry)
        for status in "watermarked", "skipped", "not_watermarked":
            counter.labels(self.models[0], "0", status).inc(self.counts[status])
        return 200, generate_latest(registry)

    def write(self, prompts, marks, temperature, length):
        if temperature == 0:
            inputs = self.writer.encode_prompts(prompts, chat=True)
            with torch.inference_mode():
                output = self.writer.model.generate(
                    **inputs, do_sample=False, max_new_tokens=length
                )
            return output[:, inputs["input_ids"].shape[1] :].tolist()
        sampling = Sampling(max_new_tokens=length, temperature=temperature, top_p=0.9)
        return self.writer.complete(prompts, self.profile if marks else None, sampling)
