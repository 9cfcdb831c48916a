"""Repairs of what programs put into a model's words, or did to them."""

import html
import json
import re

import pytest
from support import PROSE_BEFORE

from spotmark.text.readings import find_readings

PROSE = (
    'It\'s a well-known fact. The harbour "closed" on Monday, and nobody knew why.\n\n'
    "Boats & crews waited outside. They were let in at dawn! The town was glad of it.\n\nAll done."
)
WORLD = "Städte brauchen Bäume – Зелёные парки нужны городу. 城市需要树木 🌳. " * 3
CODE = "def mean(values):\n    total = 0\n\n    for value in values:\n        total += value\n42"


def readings(text):
    return {r.rewritten.text: r.name for r in find_readings(text, len).alternatives}


def misread(text, code_page):
    """As Windows shows UTF-8 in a code page, with the bytes that it lacks as controls."""
    return "".join(bytes([b]).decode(code_page, "ignore") or chr(b) for b in text.encode())


def numbered(text, form, start=1):
    return "\n".join(form.format(n, line) for n, line in enumerate(text.split("\n"), start))


def with_notes(form):
    numbers = iter(range(1, 99))
    return re.sub(r"(?<=[a-z])[.!]", lambda stop: form.format(stop[0], next(numbers)), PROSE)


@pytest.mark.parametrize(
    ("arrived", "written", "name"),
    [
        *(
            (misread(WORLD, page), WORLD, "mojibake")
            for page in ("latin-1", "cp1252", "cp1251", "cp1250", "mac_roman")
        ),
        (misread(misread(WORLD, "cp1252"), "cp1252"), WORLD, "mojibake"),
        (json.dumps(WORLD)[1:-1], WORLD, "string_escapes"),
        (json.dumps(PROSE)[1:-1], PROSE, "string_escapes"),
        (repr(WORLD.encode())[2:-1], WORLD, "string_escapes+mojibake"),
        (re.sub(r"[-.,!&]", r"\\\g<0>", PROSE), PROSE, "backslashes"),
        (html.escape(PROSE), PROSE, "entities"),
        (html.escape(html.escape(PROSE)), PROSE, "entities"),
        *(
            (numbered(CODE, form, start), CODE, "line_numbers")
            for form in ("{}{}", "{}\t{}", "{:>3} {}", "{:>2} | {}", "{}: {}", "{}\n{}")
            for start in (1, 8)
        ),
        *(
            (with_notes(form), PROSE, "note_numbers")
            for form in (
                "{}{}",
                "{}[{}]",
                " [{1}]{0}",
                "{}[^{}]",
                "{} [{}][7]",
                "{}【4:{}†source】",
            )
        ),
        (with_notes("{}²"), PROSE, "note_numbers"),
    ],
    ids=lambda value: ascii(value[:14]),
)
def test_a_reading_has_the_models_own_words(arrived, written, name):
    assert readings(arrived).get(written) == name


@pytest.mark.parametrize(
    "text",
    [
        PROSE_BEFORE,
        WORLD,
        "«Él está aquí», dijo. ¿Qué pasó? Été, ÉTÉ… Ça va “très” bien. Всё», ЁЖ ещё… " * 3,
        'print("a\\n", "b\\n", "c\\n")\nre.compile(r"\\d+\\.\\d+\\-\\w\\.x")',
        r"So \(x \neq y\), where \[\nu = 2\,x\] and \(\nabla f = 0\). " * 3,
        "1. Boil it.\n2. Stir it.\n3. Salt it.\n4. Taste it.\n5. Serve it.\n6. Eat it.",
        "It is 3 m² or 4 cm³, and x² + y² = z². See v1.2 and a[0], b[0], c[0], AT&T; R&D; Q&A.",
    ],
    ids=lambda text: ascii(text[:14]),
)
def test_what_a_model_writes_itself_is_left_alone(text):
    new = "mojibake|escapes|backslashes|entities|numbers"
    assert not re.search(new, " ".join(readings(text).values()))


def test_a_passage_is_placed_in_the_text_as_it_arrived(verifier, answer):
    escaped = json.dumps(answer.replace(" the ", ' "the" ', 2).replace("e", "\0")).replace(
        r"\u0000", r"\u0065"
    )
    result = verifier.check(f"{PROSE_BEFORE}\n\n{escaped}")
    assert (result.verdict, result.reading.split("+")[0]) == ("watermarked", "string_escapes")
    assert result.passages[0].start >= len(PROSE_BEFORE)
    assert result.passages[-1].end > len(PROSE_BEFORE) + 0.8 * len(escaped)
