import csv
import datetime
import json
import os
import re
import zipfile
from pathlib import Path

import numpy as np
import pypdfium2
import pytest
from documents import archive
from submissions import MARKED, forty_files, word
from support import KEY, PROSE_AFTER, PROSE_BEFORE, accessibility_faults, assert_holds_level

import spotmark
from spotmark.documents import discovery, typed_document
from spotmark.report.document import CheckedDocument, log10_p_among

pytestmark = pytest.mark.usefixtures("operator")


def save(files, folder="in"):
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content.encode() if isinstance(content, str) else content)


def table(name="out.csv"):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_three_of_forty_are_on_the_first_screen(cli, answer, browser):
    save(forty_files(answer))
    options = (
        "--html",
        "all.html",
        "--csv",
        "out.csv",
        "--reports",
        "each",
        "--reference",
        "Case <7>",
    )
    outcome = cli("check", "in", *options)
    lines, marked = outcome.out.splitlines(), {f"in/{name}" for name in MARKED}
    assert {line.split()[0] for line in lines[:3]} == marked
    assert re.match(r"in/essay-2.png +Not checked: It is a picture", lines[3])
    assert re.match(r"in/essay-7.pdf +No watermark found, but not all was checked: .*2–3", lines[4])
    assert (outcome.status, len(lines) < 50) == (2, True)
    ending = " ".join(lines[-8:])
    assert "Watermark found in 3 of 40 files" in ending
    assert all(name in ending for name in marked)

    rows = table()
    assert [row["stands_among_files"] for row in rows[:4]] == ["yes", "yes", "yes", ""]
    assert (len(rows), {row["reference"] for row in rows}) == (40, {"Case <7>"})
    own = Path("each/in_essay-12.docx.report.html").read_text(encoding="utf-8")
    assert ("one of 39" in own, "essay-25" in own, len([*Path("each").iterdir()])) == (
        True,
        False,
        40,
    )

    for width, height in (390, 720), (1366, 657):
        page = browser.new_page(viewport={"width": width, "height": height})
        page.goto(Path("all.html").absolute().as_uri())
        for name in marked:
            box = page.get_by_role("link", name=name).bounding_box()
            assert box["y"] + box["height"] < height
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert f"{datetime.date.today().year} · Reference: Case <7>" in page.inner_text("#files .name")
    assert accessibility_faults(page) == []
    printed = [each.get_textpage().get_text_range() for each in pypdfium2.PdfDocument(page.pdf())]
    assert sorted(re.findall(r"Essay (\d+)\. ", " ".join(printed))) == ["12", "25", "39"]
    assert len(printed) < 12
    page.get_by_role("link", name="in/essay-7.pdf").click()
    assert "not all was checked" in page.locator(":target h1").inner_text()
    page.locator(":target").get_by_role("link", name="All files").click()
    assert page.locator("article:visible").count() == 3


def test_a_zip_gives_what_its_folder_does_and_litter_is_passed_over(cli, document):
    inner = archive({"Zoë/b.docx": word(PROSE_BEFORE)})
    litter = dict.fromkeys(["__MACOSX/._a.txt", ".DS_Store", "sub/~$b.docx"], b"\0")
    files = {"a.txt": document, "sub/inner.zip": inner, "word.zip": word(PROSE_AFTER), **litter}
    save(files)
    Path("in/loop").symlink_to(".")
    Path("in.ZIP").write_bytes(archive(files))
    found = [
        [(row["file"].partition("/")[2], row["log10_p"]) for row in map(json.loads, lines)]
        for lines in (cli("check", name, "--json").out.splitlines() for name in ("in", "in.ZIP"))
    ]
    assert found[0] == found[1]
    assert [name for name, _ in found[0]] == ["a.txt", "sub/inner.zip/Zoë/b.docx", "word.zip"]


def test_whatever_is_not_read_is_named(cli, document):
    locked = bytearray(archive({"a.txt": document}))
    locked[locked.rindex(b"PK\x01\x02") + 8] |= 1
    deep = archive({"2.zip": archive({"3.zip": archive({"4.zip": archive({"a.txt": "a"})})})})
    causes = {
        "broken.zip": (archive({"a.txt": document})[:-30], "damaged .zip"),
        "empty.zip": (archive({}), "holds no file"),
        "locked.zip": (bytes(locked), "encrypted"),
        "deep.zip": (deep, "within 3 other archives"),
        ".git/a.txt": (document, "hidden folder"),
        "key.txt": (str(KEY), "holds a key"),
    }
    save({name: content for name, (content, _) in causes.items()})
    os.mkfifo("in/pipe")
    cli("check", "doc.txt", "--html", "in/earlier.html")
    for _ in range(2):
        outcome = cli("check", "in", "--csv", "in/out.csv", "--html", "in/all.html")
        assert (outcome.status, "Nothing could be told from 8 files" in outcome.out) == (2, True)
    said = " ".join(row["not_checked"] for row in table("in/out.csv"))
    assert all(cause in said for _, cause in [*causes.values(), (0, "pipe"), (0, "own reports")])


def test_limits_refuse_before_anything_is_checked(refusal, monkeypatch):
    Path("many.zip").write_bytes(archive({f"{n}.txt": "a" for n in range(5001)}))
    assert "over 5,000 files" in refusal("check", "many.zip")
    monkeypatch.setattr(discovery, "MAX_ZIP_UNPACKED_BYTES", 5000)
    assert "over the limit" in refusal("check", "many.zip")
    assert "Give --csv another name" in refusal("check", "many.zip", "--csv", "doc.txt")
    assert "needs a folder" in refusal("check", "many.zip", "--reports", "doc.txt")


def test_names_stay_text_and_reports_stay_in_their_folder(cli):
    names = ["=1+1.txt", "007", "-a.txt", "@b.txt"]
    save(dict.fromkeys(names, "Words."), ".")
    with zipfile.ZipFile("odd.zip", "w") as file:
        for name in "../../up.txt", "a/b.txt", "A_b.txt", "é" * 200:
            file.writestr(name, "Words.")
    save({"007.report.html": "Mine."}, "each")
    cli(
        "check",
        "--csv",
        "out.csv",
        "--reports",
        "each",
        "--reference",
        "=A1",
        "--",
        *names,
        "odd.zip",
    )
    assert [row["file"] for row in table()[:4]] == [f"'{name}" for name in names]
    assert table()[0]["reference"] == "'=A1"
    assert (len([*Path("each").iterdir()]), Path("each/007.report.html").read_text()) == (
        9,
        "Mine.",
    )


def test_a_weak_finding_does_not_stand_among_many(cli, verifier, answer):
    openings = (answer[:length] for length in range(20, len(answer)))
    weak = next(each for each in openings if 1e-4 < verifier.check(each).p_value <= 1e-3)
    save({"weak.txt": weak, "firm.txt": answer} | {f"{n}.txt": "Words." for n in range(10)})
    shown = " ".join(cli("check", "in", "--reports", "each", "--html", "all.html").out.split())
    for path in "each/in_weak.txt.report.html", "all.html":
        page = Path(path).read_text(encoding="utf-8")
        assert "<h1>Watermark found, but too weak for so many files</h1>" in page
        assert "Do not act on this alone. It is one of 12 files" in page
    assert "Do not act" not in Path("each/in_firm.txt.report.html").read_text(encoding="utf-8")
    records = map(json.loads, cli("check", "in", "--json").out.splitlines())
    stands = {each["file"]: each["stands_among_files"] for each in records if "among" in each}
    assert stands == {"in/firm.txt": True, "in/weak.txt": False}
    assert "Still found after allowing for the number of files checked (12): in/firm.txt." in shown
    assert "in/weak.txt Watermark found, but too weak for so many files" in shown
    save({f"{n}.txt": b"\x89PNG" for n in range(10)} | {"firm.txt": b"\x89PNG"})
    assert "too weak" not in cli("check", "in").out  # Those that were not checked do not count.


def test_a_file_that_cannot_be_read_leaves_a_record_and_no_stale_report(cli, document):
    def headlines(*paths):
        return [re.search("<h1>(.*)</h1>", path.read_text("utf-8"))[1] for path in paths]

    for content, single, kept in (
        (b"\x89PNG", "Not checked", ["Not checked"]),
        (document, "Watermark found", ["Watermark found"]),
        (b"\x89PNG", "Not checked", ["Not checked", "Watermark found"]),
        (b"\x89PNG", "Not checked", ["Not checked", "Watermark found"]),
    ):
        save({"<a>.txt": content}, ".")
        cli("check", "<a>.txt", "--html", "one.html", "--reports", "each")
        assert headlines(Path("one.html")) == [single]
        assert headlines(*sorted(Path("each").iterdir())) == kept
    page = Path("one.html").read_text(encoding="utf-8")
    assert ("It is a picture" in page, "&lt;a&gt;.txt" in page) == (True, True)


def test_the_headline_clears_only_what_was_checked(cli):
    long_name = "a" * 80 + ".txt"
    save({long_name: "Words.", "b.gdoc": "{}"})
    shown = cli("check", "in").out
    assert "Nothing could be told from 2 files" in shown
    assert re.search(f"only a link.*{long_name}  Too little", shown, re.DOTALL)
    save({"c.txt": PROSE_BEFORE})
    assert "No watermark found in 1 of 3 files, but not all" in cli("check", "in").out


def test_a_folder_of_reports_hides_no_submission_and_loses_no_report(cli, document):
    for text in document, document, PROSE_BEFORE:
        save({"late/a.txt": text, "b.txt": PROSE_AFTER})
        outcome = cli("check", "in", "--reports", "in/late")
        assert (outcome.status, "Watermark found in 1 of 2" in outcome.out) == (0, text == document)
    assert sorted(path.name for path in Path("in/late").glob("in_late*")) == [
        "in_late_a.txt (2).report.html",
        "in_late_a.txt.report.html",
    ]


def test_the_chance_that_any_unmarked_file_stands_is_within_alpha(verifier, rng):
    results = verifier.check_many(token_ids=rng.integers(50257, size=(6000, 60)), localize=False)
    source = typed_document("")
    smallest = np.reshape([log10_p_among(one.log10_p, 10) for one in results], (-1, 10)).min(axis=1)
    assert_holds_level(10**smallest)
    loose = spotmark.Verifier(verifier.profiles, alpha=0.2).check(PROSE_BEFORE)
    assert not CheckedDocument(name="", source=source, result=loose, among=1000).stands
