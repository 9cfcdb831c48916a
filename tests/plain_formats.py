"""Plain twins of the format kernels, written from docs/formats.md. They share no code."""

import hmac
import math
import struct
from itertools import groupby

import numpy as np

PAD = 0xFFFFFFFF


def contexts(tokens, width):
    padded = [PAD] * width + list(tokens)
    return [padded[t : t + width] for t in range(len(tokens))]


def origins(tokens, width):
    whole = contexts(tokens, width)
    return [t if t < width else whole.index(whole[t], width) for t in range(len(tokens))]


def philox(words, key_low, key_high):
    for r in range(10):
        a_high, a_low = divmod(0xD2511F53 * words[0], 2**32)
        b_high, b_low = divmod(0xCD9E8D57 * words[2], 2**32)
        low, high = (key_low + r * 0x9E3779B9) % 2**32, (key_high + r * 0xBB67AE85) % 2**32
        words = [b_high ^ words[1] ^ low, b_low, a_high ^ words[3] ^ high, a_low]
    return words


def vllm_uniform(key, context, token):
    high, low = divmod(key, 2**32)
    state = [0x574D4358, len(context), 0, 0]
    for offset in range(0, len(context), 4):
        block = [context[offset + j] if offset + j < len(context) else PAD - j for j in range(4)]
        state = philox([s ^ b for s, b in zip(state, block, strict=True)], low ^ offset, high)
    word = philox([token // 4, *state[:3]], low ^ state[3], high ^ 0x574D544B)[token % 4]
    return float(np.float32((word // 256 + 1) / (2**24 + 1)))


def siphash(key, message):
    initial = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")
    v = [word ^ half for word, half in zip(initial, struct.unpack("<2Q", key) * 2, strict=True)]

    def rotate(i, bits):
        v[i] = (v[i] << bits | v[i] >> 64 - bits) % 2**64

    def rounds(count):
        for total, other, bits in [(0, 1, 13), (2, 3, 16), (2, 1, 17), (0, 3, 21)] * count:
            v[total] = (v[total] + v[other]) % 2**64
            rotate(other, bits)
            v[other] ^= v[total]
            if other == 1:
                rotate(total, 32)

    padded = message + bytes(7 - len(message) % 8) + bytes([len(message) % 256])
    for (block,) in struct.iter_unpack("<Q", padded):
        v[3] ^= block
        rounds(2)
        v[0] ^= block
    v[2] ^= 0xFF
    rounds(4)
    return v[0] ^ v[1] ^ v[2] ^ v[3]


def gumbel_uniform(key, context, token):
    derived = hmac.digest(bytes.fromhex(key), b"spotmark-gumbel-v1", "sha256")[:16]
    word = siphash(derived, struct.pack(f"<{len(context)}QI", *context, token))
    return (word // 2**12 + 0.5) / 2**52


def gumbel_argmax(logits, uniforms):
    allowed = [token for token, logit in enumerate(logits) if logit > -math.inf]
    return max(allowed, key=lambda v: logits[v] - math.log(-math.log(uniforms[v])), default=-1)


def inverse_draws(key, context, size):
    """The context's uniform, and a function that gives a token's rank."""
    derived = hmac.digest(bytes.fromhex(key), b"spotmark-inverse-v1", "sha256")[:16]
    side = math.isqrt(size - 1) + 1

    def keyed(label):
        return siphash(derived, struct.pack(f"<{len(context)}QI", *context, label))

    def rank(token):
        left, right = divmod(token, side)
        for step in range(1, 9):
            left, right = right, (left + keyed(step * 2**16 + right)) % side
        image = left * side + right
        return (image + keyed(1)) % size if image < size else rank(image)

    return (keyed(0) // 2**12 + 0.5) / 2**52, rank


def inverse_choice(key, context, logits):
    uniform, rank = inverse_draws(key, context, len(logits))
    order = sorted(range(len(logits)), key=rank)
    cumulative = np.cumsum([math.exp(logits[token]) for token in order])
    return order[np.searchsorted(cumulative / cumulative[-1], uniform)]


def cuda_values(seed, count, card_threads, wide):
    """As PyTorch's kernel runs: each thread steps its stream, and strides through the tensor."""
    threads, values = min(card_threads, 256 * -(-count // 256)), {}
    steps = (count - 1) // (threads * (2 if wide else 4)) + 1
    for thread in range(threads):
        own = []
        for step in range(steps):
            a, b, c, d = philox([step, 0, thread, 0], seed % 2**32, seed >> 32)
            own += [a << 32 | b, c << 32 | d] if wide else [a, b, c, d]
        values |= {thread + threads * turn: value for turn, value in enumerate(own)}
    return [values[i] for i in range(count)], steps


def cuda_permutation(seed, size, card_threads):
    """With the number of places at which keys tied."""
    bits = math.ceil(math.log2(size - (6 * size**2 + 1) / (12 * math.log(0.9))))
    width = 32 if bits <= 32 else 64
    values, steps = cuda_values(seed, size, card_threads, wide=True)
    signed = [value % (2**width - 1) - 2 ** (width - 1) for value in values]
    # A radix sort flips the sign bit, and then reads the low bits.
    keys = [(key + 2 ** (width - 1)) % 2**bits for key in signed]
    order, ties = [], 0
    for _, alike in groupby(sorted(range(size), key=keys.__getitem__), keys.__getitem__):
        if len(island := list(alike)) > 1:
            words = iter(philox([steps, 0, len(order), 0], seed % 2**32, seed >> 32))
            for i in range(len(island) - 1, 0, -1):
                other = next(words) % (i + 1)
                island[i], island[other] = island[other], island[i]
            ties += 1
        order += island
    return order, ties
