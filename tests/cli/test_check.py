import json
import re
from pathlib import Path

import pytest
from support import KEY, PROSE_BEFORE

pytestmark = pytest.mark.usefixtures("operator")


def test_the_terminal_json_and_html_show_one_result(cli, verifier, document):
    expected = verifier.check(document)
    start, end = expected.passages[0].start, expected.passages[-1].end
    record = json.loads(cli("check", "doc.txt", "--json", "--html", "report.html").out)
    assert record == {"file": "doc.txt", **expected.to_dict()}
    assert "tokens" not in record

    shown, page = cli("check", "doc.txt").out, Path("report.html").read_text(encoding="utf-8")
    highlighted = re.findall("⟦(?:1 )?(.*?)⟧", shown.split("Between ⟦")[0], re.DOTALL)
    passages = [document[passage.start : passage.end] for passage in expected.passages]
    assert " ".join(highlighted).split() == " ".join(passages).split()
    for output in shown, page:
        assert "Watermark found" in output
        assert f"{start:,}–{end:,}" in output
    assert str(KEY) not in page


def test_token_detail_is_given_on_request(cli):
    record = json.loads(cli("check", "doc.txt", "--json", "--tokens").out)
    assert set(record["tokens"]) == {"start", "end", "scored", "pivot", "score", "marked"}
    assert {len(column) for column in record["tokens"].values()} == {record["n_tokens"]}


def test_not_found_is_a_success_and_credits_no_person(cli):
    outcome = cli("check", "-", stdin=PROSE_BEFORE.encode())
    assert outcome.status == 0
    assert "No watermark found" in outcome.out
    assert "does not show that a person wrote" in outcome.out


def test_hidden_characters_are_undone_and_named(cli, document):
    disguised = document.replace(" ", "\u00a0").encode()
    shown = " ".join(cli("check", "-", stdin=disguised).out.split())
    assert "Watermark found" in shown
    assert "after undoing unusual spaces" in shown
    assert f"Hidden {document.count(' ')} unusual spaces" in shown
    assert "No watermark" in cli("check", "-", "--readings", "as_written", stdin=disguised).out


def test_colour_is_only_for_a_terminal_that_wants_it(cli, monkeypatch):
    assert "\x1b" not in cli("check", "doc.txt").out
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    colour = re.compile(r"\x1b\[[\d;]*\b(3\d|10\d)m")
    assert colour.search(cli("check", "doc.txt").out)
    monkeypatch.setenv("NO_COLOR", "1")
    assert not colour.search(cli("check", "doc.txt").out)


def test_a_file_that_holds_a_key_is_kept_out_of_reports(cli):
    Path("key.txt").write_text(str(KEY))
    for config in {"key": KEY}, {"key_file": "key.txt"}:
        Path("watermark.json").write_text(json.dumps(config))
        secret = config.get("key_file", "./watermark.json")
        outcome = cli("check", secret, "doc.txt", "--html", "out.html")
        assert (outcome.status, "holds a key" in outcome.err) == (2, True)
        assert str(KEY) not in Path("out.html").read_text(encoding="utf-8")


def test_one_profile_can_be_used_without_the_keys_of_the_others(cli, refusal):
    with Path("spotmark.toml").open("a") as file:
        file.write('[[profile]]\nname = "b"\nformat = "vllm"\nengine_config = "absent.json"\n')
    assert "Profile 'b'" in refusal("check", "doc.txt")
    assert cli("check", "doc.txt", "--profile", "vllm").status == 0


def test_one_bad_file_does_not_stop_the_others(cli):
    Path("empty").mkdir()
    outcome = cli(
        "check", "absent.txt", "doc.txt", "empty", "doc.txt", "--json", "--html", "r.html"
    )
    assert (outcome.status, outcome.out.count("\n"), outcome.err.count("Error")) == (2, 2, 2)
    assert Path("r.html").read_text(encoding="utf-8").count("<td>Not checked<") == 2


def test_text_and_file_names_cannot_drive_the_terminal(cli, document):
    name = "[bold]\x1b[2J\n.txt"
    Path(name).write_text(f"[red]\x1b]0;title\x07 :smile:\n{document}", encoding="utf-8")
    shown = cli("check", name).out + cli("check", name + "2").err
    assert "\x1b" not in shown
    assert shown.count(r"[bold]\x1b[2J\n.txt") == 2
    assert r"[red]\x1b]0;title\x07 :smile:" in shown


def test_a_long_text_is_shown_as_its_passages(cli, answer):
    Path("long.txt").write_text(f"{PROSE_BEFORE}\n" * 300 + answer, encoding="utf-8")
    shown = cli("check", "long.txt").out
    assert "⟦1 " in shown
    assert len(shown) < 4000


def test_a_report_replaces_only_a_report(cli, refusal, document):
    assert "not a spotmark report" in refusal("check", "--html", "doc.txt", "other.txt")
    assert Path("doc.txt").read_text(encoding="utf-8") == document
    assert [cli("check", "doc.txt", "--html", "out.html").status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Missing argument"),
        (["doc.txt", "--alpha", "2"], "alpha"),
        (["doc.txt", "--alpha", "low"], "--alpha"),
        (["doc.txt", "--localizer", "best"], "auto, edit, spot"),
        (["doc.txt", "--profile", "absent"], "It has: vllm"),
        (["doc.txt", "--config", "absent.toml"], "spotmark init"),
        (["doc.txt", "--config", "watermark.json"], "not valid TOML"),
        (["doc.txt", "--html", "--json"], "a file's name"),
        (["doc.txt", "--html", "absent/out.html"], "existing folder"),
    ],
)
def test_bad_arguments(refusal, arguments, message):
    assert message in refusal("check", *arguments)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "'version'"),
        ("[[profile]]", "[profile]", "doubled"),
        ('format = "vllm"', "", "no 'format'"),
        ('format = "vllm"', f"key = {KEY}", "unknown field 'key'"),
        ('"watermark.json"', f"'{{\"key\": {KEY}}}'", "No such file"),
        ('"v1-', '"v1-0', "Other token ids would hide"),
    ],
)
def test_a_bad_profile_file(refusal, old, new, message):
    path = Path("spotmark.toml")
    path.write_text(path.read_text().replace(old, new))
    assert message in refusal("check", "doc.txt")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_give_the_same_verdict(cli, encoding):
    clean = json.loads(cli("check", "doc.txt", "--json").out)
    for path in map(Path, ["doc.txt", "watermark.json", "spotmark.toml"]):
        path.write_text(path.read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")
    assert json.loads(cli("check", "doc.txt", "--json").out)["log10_p"] == clean["log10_p"]


def test_a_copy_of_a_key_is_kept_out_of_reports(cli):
    Path("notes.txt").write_text(f"Backup of the key: {KEY}.")
    for outcome in cli("check", "notes.txt"), cli("check", "-", stdin=b'{"key":%d}' % KEY):
        assert (outcome.status, "holds a key" in outcome.err) == (2, True)
