"""A real model on loopback, behind the routes of vLLM or SGLang that an assist uses."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch


class ModelServer(ThreadingHTTPServer):
    def __init__(self, writer, engine):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.writer, self.engine, self.requests = writer, engine, []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models, self.window, self.max_logprobs, self.key = [writer.name], 8192, 20, None
        self.from_logits = lambda logits: logits.log_softmax(-1)  # What is sent as logprobs.
        self.mishaps = []  # For the next requests: a status and a body, or seconds to hang for.

    def answer(self, path, body):
        if path == "/v1/models":
            card = {"object": "model", "owned_by": self.engine, "max_model_len": self.window}
            return 200, {
                "object": "list",
                "data": [{"id": n, "root": n} | card for n in self.models],
            }
        if path == "/tokenize":
            return self.tokenize(body)
        ids = body.get("prompt") or body["input_ids"]
        if len(ids) >= self.window:
            return error(400, f"This model's maximum context length is {self.window} tokens.")
        if (path, self.engine) == ("/v1/completions", "vllm"):
            return self.completions(ids, body)
        if (path, self.engine) == ("/generate", "sglang"):
            return self.generate(ids, body)
        return 404, {"detail": "Not Found"}

    def tokenize(self, body):
        tokenizer, special = self.writer.tokenizer, body.get("add_special_tokens", False)
        if "messages" not in body:
            text = body["prompt"]
        elif tokenizer.chat_template:
            text = tokenizer.apply_chat_template(
                body["messages"], add_generation_prompt=True, tokenize=False
            )
        else:
            return error(400, "You must provide a chat template.")
        ids = tokenizer(text, add_special_tokens=special).input_ids
        return 200, {"count": len(ids), "max_model_len": self.window, "tokens": ids}

    def steps(self, ids, count):
        """For each token but the first, its own entry and the likeliest's, each with its rank."""
        with torch.inference_mode():
            rows = self.from_logits(self.writer.model(torch.tensor([ids])).logits[0, :-1])

        def entry(row, token):
            return (
                float(row[token]),
                token,
                self.writer.decode([token]),
                int((row >= row[token]).sum()),
            )

        return [
            [entry(row, each) for each in (token, *row.topk(count).indices.tolist())]
            for row, token in zip(rows, ids[1:], strict=True)
        ]

    def completions(self, ids, body):
        if body["model"] not in self.models:
            return error(404, f"The model `{body['model']}` does not exist.")
        if (count := body["prompt_logprobs"]) > self.max_logprobs:
            asked = f"Requested prompt logprobs of {count}"
            return error(400, f"{asked}, which is greater than max allowed: {self.max_logprobs}")
        rows = [
            {
                str(t): {"logprob": v, "rank": rank, "decoded_token": word}
                for v, t, word, rank in step
            }
            for step in self.steps(ids, count)
        ]
        choice = {
            "index": 0,
            "text": "",
            "finish_reason": "length",
            "prompt_logprobs": [None, *rows],
        }
        return 200, {"object": "text_completion", "model": body["model"], "choices": [choice]}

    def generate(self, ids, body):
        start = body["logprob_start_len"]
        steps = self.steps(ids, body["top_logprobs_num"])[start:]
        found = {
            "input_token_logprobs": [(None, ids[start], ""), *(step[0][:3] for step in steps)],
            "input_top_logprobs": [None, *([each[:3] for each in step[1:]] for step in steps)],
        }
        return 200, {"text": "", "meta_info": found}


def error(status, message):
    return status, {"error": {"message": message, "type": "BadRequestError", "code": status}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        server.requests.append((self.path, body))
        if server.mishaps and isinstance(server.mishaps[0], float):
            return time.sleep(server.mishaps.pop(0))
        if server.mishaps:
            status, reply = server.mishaps.pop(0)
        elif server.key and self.headers["Authorization"] != f"Bearer {server.key}":
            status, reply = 401, {"error": "Unauthorized"}
        else:
            status, reply = server.answer(self.path, body)
        if status is None:  # As a server that dies.
            return None
        self.send_response(status)
        self.send_header("Retry-After", "7")
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())
        return None

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def model_server(writer, engine="vllm"):
    return running(ModelServer(writer, engine))
