"""Profiles that name their own assist and system prompt."""

import json
import pickle
from pathlib import Path

import pytest
from corpora import rows_in
from model_server import error, model_server
from servers import serving
from support import KEY, MODEL, PROSE_AFTER, PROSE_BEFORE, assert_holds_level, write_keyring

import spotmark
from spotmark.profiles.file import load_profiles

SYSTEM = "You are Harbourbot.\nKeep this to yourself."
SHORT = PROSE_BEFORE[:300]


def profile(key=KEY, **options):
    return spotmark.Profile("vllm", {"key": key}, MODEL, **options)


def texts_read(server):
    bodies = (body for path, body in server.requests if path == "/v1/completions")
    return [server.writer.decode(body["prompt"]) for body in bodies]


def append_to_profile(lines, config=Path("spotmark.toml")):
    config.write_text(f"{config.read_text()}\n{lines}\n")


def test_a_profiles_assist_is_used_unless_it_is_overridden_or_turned_off(engine, writer, answer):
    own, text = profile(assist=engine.url), answer[:200]
    verifier = spotmark.Verifier(own)
    assert verifier.stream().feed(writer.encode(answer)).method.assist is None
    assert spotmark.Verifier(own, assist="none").check(text) == spotmark.Verifier(profile()).check(
        text
    )
    with model_server(writer) as other:
        result = spotmark.Verifier(own, assist=other.url).check(text)
        assert str(other.server_port) in result.method.assist
    assert engine.requests == []
    expected = spotmark.Verifier(profile(), assist=engine.url).check(text)
    assert verifier.check(text) == pickle.loads(pickle.dumps(verifier)).check(text) == expected
    assert verifier.check_many([text] * 2, localize=False)[1].log10_p == expected.log10_p


def test_each_model_has_its_own_assist_and_shared_ones_read_once(engine, writer, answer):
    with model_server(writer) as other:
        profiles = [
            profile(name="now", assist=engine.url),
            profile(KEY + 1, name="before", assist=f"{engine.url}/"),
            profile(KEY + 2, name="other", assist=other.url),
            profile(KEY + 3, name="bare"),
        ]
        verifier = spotmark.Verifier(profiles, readings="as_written")
        result = verifier.check(answer)
        assert (len(texts_read(engine)), len(texts_read(other))) == (1, 1)
        assert (result.profile, str(engine.server_port) in result.method.assist) == ("now", True)
        assert verifier.check(SHORT).power is None  # It would not hold for "bare".
        assert verifier.check(SHORT, profiles=["now", "other"]).power is not None
    assert verifier.check(SHORT, profiles="bare").method.assist is None


def test_a_keyring_with_and_without_assists_holds_its_level():
    def p_value(key):
        profiles = profile(10**9 + key, assist=MODEL), profile(10**10 + key)
        return spotmark.Verifier(profiles, test="sum").check(SHORT, localize=False).p_value

    p_values = [p_value(key) for key in range(300)]
    assert_holds_level(p_values)


def test_an_assist_that_fails_is_an_error_until_it_is_back(engine):
    verifier = spotmark.Verifier(profile(name="chat", assist=engine.url))
    engine.mishaps = [error(503, "Starting")] * 3
    with pytest.raises(spotmark.AssistError, match=r"Profile 'chat'.*Starting.*--assist none"):
        verifier.check(SHORT)
    assert verifier.check(SHORT).method.assist is not None


def test_the_system_prompt_comes_first_unless_the_prompt_has_its_own(engine, writer, monkeypatch):
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}|{% endfor %}assistant:"
    monkeypatch.setattr(writer.tokenizer, "chat_template", template)
    verifier = spotmark.Verifier(profile(assist=engine.url, system_prompt=SYSTEM))
    own = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    for prompt, opening, gave in (
        (None, f"system: {SYSTEM}|user: Write something.|", "rivals+system_prompt"),
        ("Why?", f"system: {SYSTEM}|user: Why?|", "rivals+system_prompt+prompt"),
        (own, "system: Be brief.|user: Why?|", "rivals+prompt"),
    ):
        result = verifier.check(SHORT, prompt=prompt)
        assert texts_read(engine)[-1].startswith(f"{opening}assistant:")
        assert result.method.assist_gave == f"probabilities+{gave}"
        assert "Harbourbot" not in result.to_json() + result.to_html() + repr(verifier.profiles)


def test_init_and_rotate_write_and_keep_them(cli, refusal, engine):
    Path("conf/models/small").mkdir(parents=True)
    Path("conf/system.txt").write_text(SYSTEM)
    config = "--config", "conf/spotmark.toml"
    options = "--assist", "conf/models/small", "--system-prompt", "conf/system.txt"
    assert cli("init", "--tokenizer", MODEL, *options, *config).status == 0
    for day, more in enumerate([(), ("--assist", engine.url), ("--assist", "none")], 1):
        name = "gumbel" if day == 1 else f"p{day - 1}"
        step = "--profile", name, "--name", f"p{day}", "--on", f"2100-01-0{day}"
        assert cli("rotate", *step, *more, *config).status == 0
    folder = Path("conf/models/small").resolve()
    assists = [each.assist for each in load_profiles(Path(config[1]))]
    assert assists == [folder, folder, engine.url, None]
    assert Path(config[1]).read_text().count('system_prompt_file = "system.txt"') == 4
    assert engine.url in cli("profiles", *config).out
    assert engine.requests == []
    init = "init", "--tokenizer", MODEL, "--name", "new", *config
    assert "no folder" in refusal(*init, "--assist", "./missing")
    assert "takes a file" in refusal(*init, "--system-prompt", "You are a bot.")
    assert "holds a key" in refusal(*init, "--system-prompt", "conf/spotmark-keys/gumbel.json")
    assert "hunter2" not in refusal(*init, "--assist", "http://me:hunter2@127.0.0.1/v1")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('assist = "http://me:hunter2@127.0.0.1/v1"', "no password"),
        ('assist = "me:hunter2@127.0.0.1:8000/v1"', "http://"),
        ("assist = true", "one line of text"),
        ("system_prompt = 5", "must be text"),
        ('system_prompt = "a"\nsystem_prompt_file = "b"', "Drop one"),
        ('system_prompt_file = "missing.txt"', "missing.txt"),
        ('system_prompt_file = "watermark.json"', "holds a key"),
    ],
)
def test_a_bad_field_is_refused(refusal, operator, lines, message):
    append_to_profile(lines)
    said = refusal("check", "doc.txt")
    assert message in said
    assert "hunter2" not in said


def test_check_and_audit_need_no_flag_and_calibrate_opens_no_assist(cli, operator, engine, answer):
    append_to_profile(f'assist = "{engine.url}"\nsystem_prompt = """{SYSTEM}"""')
    Path("log.jsonl").write_text(json.dumps({"text": answer}))
    cli("calibrate", "--unmarked", "log.jsonl")
    plain = json.loads(cli("check", "doc.txt", "--json", "--assist", "none").out)
    assert (plain["method"]["assist"], engine.requests) == (None, [])
    Path("prompt.txt").write_text("Why?")
    checked = json.loads(cli("check", "doc.txt", "--json", "--prompt", "prompt.txt").out)
    assert checked["method"]["assist_gave"].endswith("system_prompt+prompt")
    audited = cli("audit", "log.jsonl", "--json").out
    assert json.loads(audited)["assist"] == checked["method"]["assist"]
    assert all(text.startswith(SYSTEM) for text in texts_read(engine))
    assert len(texts_read(engine)) < 10  # What the key alone finds is measured without it.
    assert "Harbourbot" not in audited + cli("profiles", "--json").out


def test_a_scan_has_it_read_only_the_rows_that_come_close(cli, operator, engine, answer):
    texts = answer[:400], SHORT, PROSE_AFTER[:300]
    Path("a.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    scan = "scan", "a.jsonl", "--workers", "1", "--out"
    cli(*scan, "before")
    append_to_profile(f'assist = "{engine.url}"')
    assert "up to 1% of unmarked ones" in cli(*scan, "out").err
    assert [bool(row["method"]["assist"]) for row in rows_in("out")] == [True, False, False]
    assert "read 3 rows" in cli(*scan, "all", "--assist-below", "1").out
    assert "another assist" in cli(*scan, "before", "--assist-below", "1").err
    assert cli(*scan, "before", "--assist", "none").status == 0
    append_to_profile('system_prompt = "You are Harbourbot."')
    assert "another system prompt" in cli(*scan, "out").err


def test_the_service_uses_it_and_tells_lower_levels_nothing_of_it(tmp_path, engine, answer):
    write_keyring(tmp_path)
    lines = f'assist = "{engine.url}"\nsystem_prompt = """{SYSTEM}"""'
    append_to_profile(lines, tmp_path / "spotmark.toml")
    with serving(tmp_path) as server:
        full = server.check(server.token("full"), text=answer, prompt="Why?", report=True)
        assert "Harbourbot" not in full.text
        assert any(text.startswith(f"{SYSTEM}\n\nWhy?") for text in texts_read(engine))
        lower = server.token("passages")
        for text in answer, SHORT:
            told = server.check(lower, text=text, report=True, receipt=True)
            assert told.status_code == 200
            assert "Harbourbot" not in told.text
            assert f":{engine.server_port}" not in told.text
        engine.mishaps = [(400, {})] * 3
        assert server.check(lower, text="Other words.").status_code == 503
