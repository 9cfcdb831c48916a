"""Putting back the Markdown that rendering took."""

import math
import pickle

import numpy as np
import pytest
import rendering
from documents import marked_markdown, needs_libreoffice, needs_pandoc
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support import (
    MODEL,
    PROSE_AFTER,
    PROSE_BEFORE,
    assert_holds_level,
    overlap,
    profile_of,
    random_profile,
    shared,
)

import spotmark
from spotmark.documents import parse_document
from spotmark.documents.document import Document
from spotmark.text.readings import find_readings

WHOLE = """Here is a *short* guide with `code` and [a link](http://example.org/a).

## **Getting Started**

1. **Choose a Site**:
   - Sunny spot
   - Away from paths

2. **Buy Bees:** Order early.

   Ask for a queen.

---

> Bees are busy.

| Kind | Use |
| --- | --- |
| Queen | Eggs |

```python
def count(bees):
    return  len(bees)

count([])
```

The end."""
LISTS = [
    "Tips:\n\n- **One**: a tip\n- **Two**: more\n- **Three**: less\n- **Four**: none",
    "Tips:\n\n* **One:** a tip\n* **Two:** more\n* **Three:** less\n* **Four:** none",
    "Tips:\n\n*   **One:** a tip\n*   **Two:** more\n*   **Three:** less\n*   **Four:** none",
    "Tips:" + "\n\n- **A tip**: with a blank line" * 5,
    "1. Plan\n    - a\n    - b\n\n2. Act\n    - c\n    - d",
    "**One Step**\nDo this first.\n\n**Two Steps**\nThen do that.",
]
TEMPLATE = "Here are some things to know:\n\n" + "\n".join(["- **_ _**: _ _ _."] * 14)


def rendered(markdown):
    return parse_document(MarkdownIt("js-default").render(markdown).encode(), "a.html")


def guesses(text):
    source = Document(text) if isinstance(text, str) else text
    return [
        each.rewritten.text
        for each in find_readings(source.text, len, source.formatting).alternatives
    ]


@pytest.fixture(scope="module")
def listed():
    return marked_markdown(profile_of("vllm"), TEMPLATE)


@pytest.mark.parametrize("markdown", [WHOLE, *LISTS])
def test_one_reading_of_a_page_is_the_markdown_that_it_came_from(markdown):
    text = rendered(markdown)
    assert "**" not in text.text
    assert markdown in guesses(text)


@needs_pandoc
@pytest.mark.parametrize("suffix", ["docx", "odt", "epub"])
def test_the_same_holds_for_what_pandoc_saves(suffix, tmp_path):
    text = spotmark.read_document(rendering.by_pandoc(WHOLE, tmp_path / f"a.{suffix}")).document
    # A word processor does not keep the language of code.
    assert any(
        each.replace("python", "").endswith(WHOLE.replace("python", "")) for each in guesses(text)
    )


@pytest.mark.parametrize(
    "plain",
    [
        "Tips:\n\nOne: a tip\nTwo: more\nThree: less\nFour: none",
        "Tips:\n•\tOne: a tip\n•\tTwo: more\n•\tThree: less\n•\tFour: none",
        "Tips:\n    • One: a tip \n    • Two: more \n    • Three: less \n    • Four: none",
        "Tips:\r\n\r\n-   One: a tip\r\n-   Two: more\r\n-   Three: less\r\n-   Four: none",
    ],
)
def test_a_list_is_guessed_from_what_is_left_of_it(plain):
    assert LISTS[0] in guesses(plain)


def test_a_copied_table_gets_its_bars_back():
    assert "| A | B |\n| --- | --- |\n| c | d |\n| e | f |\n" in guesses("A\tB\nc\td\ne\tf\n")


def test_what_a_browser_copies_keeps_its_evidence(browser, verifier, listed):
    clean = verifier.check(listed).log10_p
    unaided = spotmark.Verifier(verifier.profiles, readings="as_written")
    copies = rendering.copied(browser.new_page(), MarkdownIt().render(listed))
    for suffix, content in copies.items():
        text = parse_document(content.encode(), f"a.{suffix}")
        assert unaided.check(text).log10_p > 0.4 * clean
        result = verifier.check(text)
        assert (result.reading, result.log10_p < 0.85 * clean) == ("markdown", True)


def test_a_passage_is_placed_in_the_text_that_the_reader_sees(verifier, listed):
    page = rendered(f"# My Notes\n\n{PROSE_BEFORE}\n\n{listed}\n\n**Yours**\n\n{PROSE_AFTER}")
    result = verifier.check(pickle.loads(pickle.dumps(page)))
    text = page.text
    start, end = text.index("Here are"), text.index("\n\nYours")
    assert "markdown" in result.reading
    assert overlap(result.passages, start, end) > 0.85
    assert start <= result.passages[0].start < result.passages[-1].end <= end
    assert (
        "".join(map(text.__getitem__, map(slice, result.tokens.start, result.tokens.end))) == text
    )
    assert verifier.check_many([page], localize=False)[0].log10_p == pytest.approx(result.log10_p)


@pytest.mark.parametrize(
    "text",
    [
        f"My Summer\n\nPart One\n\n{PROSE_BEFORE}\n\nPart Two\n\nThe Last Day\n\n{PROSE_AFTER}",
        "Title: Bees\n\nIntroduction: They fly.\n\nBody: They sting.\n\nConclusion: They hum.",
        "They spoke:\n\n" + "Ann: Is it so?\nBob: It is so.\n" * 4,
        "Steps:\n\n1. Plan: think\n2. Act: do it\n3. Rest: sleep\n4. Wake: rise",
        *LISTS,
    ],
)
def test_text_that_may_be_as_written_keeps_nearly_all_its_weight(text):
    found = find_readings(text, len).alternatives
    restored = sum(math.exp(each.log_weight) for each in found if "markdown" in each.name)
    assert math.log10(1 - restored) > -0.11


PIECES = ["<b>", "</b>", "<i>", "<li>", "<ol>", "<ul>", "</ul>", "<td>", "<tr>", "<h2>", "</h2>"]
PIECES += ["<pre>", "</pre>", "<p>", "<br>", "<hr>", "<code>", "A Title: ", "’", "ﬁ", "\u200b", " "]
PIECES += ["\n", "\n\n", "\t", "• ", "1. ", "Some words", "-", "\r\n"]


@given(
    st.lists(st.sampled_from(PIECES), max_size=60).map("".join), st.sampled_from(["html", "txt"])
)
def test_every_reading_of_any_page_leads_back_and_keeps_the_words(markup, suffix):
    source = parse_document(markup.encode(), f"a.{suffix}")
    text = source.text
    found = find_readings(text, len, source.formatting).alternatives
    assert sum(math.exp(each.log_weight) for each in found) == pytest.approx(1)
    for each in (each.rewritten for each in found if each.rewritten.text):
        ends = each.original_ends(np.arange(1, len(each.text) + 1))
        assert (np.diff(ends) >= 0).all()
        assert ends[-1] == len(text)
        assert each.text.count("words") == text.count("words")


@pytest.mark.slow
def test_unmarked_formatted_documents_hold_the_level(listed, rng):
    """With the exact test, and styles that share few tokens, so that the correction counts."""
    page = rendered(listed.replace("- ", "- - ", 4))
    texts = [page, page.text.replace("- ", "• "), rendered(WHOLE)]
    p_values = []
    for _ in range(400):
        verifier = spotmark.Verifier(random_profile("vllm", rng, MODEL), test="sum")
        results = verifier.check_many(texts, localize=False)
        p_values.append([each.p_value for each in results])
    assert min(each.method.readings_tried for each in results[:2]) >= 4
    for one_form in np.transpose(p_values):
        assert_holds_level(one_form, levels=(0.3, 0.1, 0.01))


@needs_pandoc
@needs_libreoffice
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*published key")
def test_real_answers_keep_their_evidence_in_every_form(tmp_path):
    files = [str(shared(f"data/{name}.jsonl")) for name in ("chat-answers", "engine-texts")]
    for name, _, _, kept in rendering.evidence_kept(files, tmp_path):
        assert kept >= (0.85 if name.startswith((".docx", ".odt", ".html")) else 0.72), name
