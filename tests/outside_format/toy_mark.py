"""A Gumbel-max watermark whose uniforms come from keyed BLAKE2."""

import hashlib
import secrets

import numpy as np

from spotmark.formats import Draws, Fields, Format, Secret


class ToyFormat(Format):
    name = "toy"
    version = "toy-blake2-v1"

    def __init__(self, config, folder):
        fields = Fields(config, self.name, ["key", "context_width"])
        self.key = Secret(fields.integer("key", 0, 2**64 - 1).to_bytes(8))
        self.context_width = fields.integer("context_width", 1, 16, default=4)

    @classmethod
    def fresh_config(cls, context_width, vocab_size):
        return {"key": secrets.randbits(64), "context_width": context_width}

    def uniform(self, context, token):
        message = np.append(context, token).astype("<u4").tobytes()
        digest = hashlib.blake2b(message, key=self.key.reveal(), digest_size=6).digest()
        return (int.from_bytes(digest) + 0.5) / 2**48

    def draw(self, tokens):
        contexts = (tokens[max(0, t - self.context_width) : t] for t in range(len(tokens)))
        return Draws(np.array(list(map(self.uniform, contexts, tokens))))

    def choose(self, context, logits, chance=0.5):
        possible = np.flatnonzero(logits > -np.inf)
        uniforms = np.array([self.uniform(context, token) for token in possible])
        return int(possible[np.argmax(logits[possible] - np.log(-np.log(uniforms)))])
