"""The command `spotmark audit`."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spotmark._base.writing import write_file
from spotmark.cli import common
from spotmark.errors import ConfigError, InputError, SpotmarkError, require_between
from spotmark.profiles import DEFAULT_PATH

if TYPE_CHECKING:
    from spotmark.audit.endpoint import Settings
    from spotmark.audit.variants import Subject

GATE_FAILED = 1
_OURS_TO_SET = "model", "messages", "stream", "n", "seed"


def audit(
    logs: Annotated[
        list[str] | None,
        typer.Argument(metavar="LOG", help="Files of answers or chats, in place of --endpoint."),
    ] = None,
    endpoint: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="An OpenAI-compatible server to ask. It may end in #MODEL. "
            "Its API key is read from SPOTMARK_ENDPOINT_KEY.",
        ),
    ] = None,
    profile: Annotated[
        str | None, typer.Option(help="The one to audit. By default, the one in service.")
    ] = None,
    prompts: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Your own prompts or logged requests, one a line. By default, ours.",
        ),
    ] = None,
    answers: Annotated[
        int, typer.Option(min=1, max=2000, help="The most prompts to ask, each once.")
    ] = 60,
    concurrency: Annotated[int, typer.Option(min=1, max=64, help="Requests at a time.")] = 4,
    temperature: Annotated[
        float | None, typer.Option(help="By default the profile's, or else the server's.")
    ] = None,
    top_p: Annotated[float | None, typer.Option(help="Likewise.")] = None,
    top_k: Annotated[int | None, typer.Option(min=-1, help="By default the server's.")] = None,
    max_tokens: Annotated[
        int | None, typer.Option(min=1, help="Of an answer. By default 400.")
    ] = None,
    request: Annotated[
        Path | None, typer.Option(metavar="FILE", help="More fields for each request, as JSON.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where answers are kept. By default spotmark-audit."),
    ] = None,
    text_column: common.TextColumnOption = None,
    prompt_column: Annotated[
        str | None, typer.Option(help="A log's prompts. By default, prompt.")
    ] = None,
    kind_column: Annotated[
        str | None, typer.Option(help="What to break a log down by. By default, kind.")
    ] = None,
    assist: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="As in check. By default the profile's, or else the endpoint."
        ),
    ] = None,
    unmarked: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Texts with no mark, to count false alarms on."),
    ] = None,
    fail_under: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE",
            help="Exit with 1 if less than this share, such as 0.6 or 60%, of whole answers is "
            "found with the key alone.",
        ),
    ] = None,
    calibrate: Annotated[
        bool, typer.Option("--calibrate", help="Afterwards, save a calibration from these answers.")
    ] = False,
    alpha: common.AlphaOption = 0.001,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON.")] = False,
    html: common.HtmlOption = None,
    metrics: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Also write Prometheus metrics to this file.")
    ] = None,
    config: common.ConfigOption = DEFAULT_PATH,
) -> None:
    """Show that a server marks, and how much can be found. If nothing can, say why."""
    from spotmark.assist import open_assist
    from spotmark.audit.auditor import Audit
    from spotmark.audit.calibrating import SampleSet, calibrate_and_save
    from spotmark.audit.collecting import COUNTS, Collection, built_in_prompts, sample_of
    from spotmark.audit.display import print_audit, render_audit
    from spotmark.audit.endpoint import Endpoint
    from spotmark.audit.logs import LogColumns
    from spotmark.audit.metrics import render_metrics
    from spotmark.audit.requests import requests_in
    from spotmark.profiles.assists import ProfileAssists
    from spotmark.profiles.file import secret_finder

    has_url = any(log.startswith("http") and "://" in log for log in logs or ())
    if bool(logs) == (endpoint is not None) or has_url:
        raise ConfigError("Give either --endpoint URL, or the files of a log.")
    sampling = dict(temperature=temperature, top_p=top_p, top_k=top_k, max_tokens=max_tokens)  # noqa: C408
    if logs and any(value is not None for value in (prompts, request, out, *sampling.values())):
        raise ConfigError("Prompts, sampling settings and --out are for an --endpoint, not a log.")
    least = None if fail_under is None else _parse_share(fail_under)
    require_between("alpha", alpha, 0, 1)
    common.require_report_path(html)
    if metrics is not None:
        _require_metrics_path(metrics)
        if html is not None and metrics.resolve() == html.resolve():
            raise ConfigError(f"{metrics} is the report's name too. Give --metrics another name.")
    subject = _load_subject(config, profile)
    columns = LogColumns(tuple(dict.fromkeys(text_column or ())), prompt_column, kind_column)
    without_mark = SampleSet.read(unmarked or [], LogColumns())
    finder = secret_finder(config)
    model = None
    if common.prepare_assist(assist, [subject.profile.assist_source]):
        model = ProfileAssists().of(subject.profile) if assist is None else open_assist(assist)

    if logs:
        marked = SampleSet.read(logs, columns)
        if model and any(finder.finds(f"{a.prompt}{a.reasoning}{a.text}") for a in marked.answers):
            raise InputError("The log holds a key, which must not reach a model.")
        auditor = Audit(subject, alpha, model, common.progress)
        findings = auditor.of_log(marked.answers, without_mark.answers, logs)
    else:
        asked = (
            sample_of(requests_in(prompts), answers) if prompts else built_in_prompts()[:answers]
        )
        settings = _request_fields(subject, sampling, request)
        if finder.finds(json.dumps([asked, settings])):
            raise InputError("A prompt or --request holds a key, which must not be sent.")
        engine = subject.profile.keyed.name.partition("-")[0]
        server = Endpoint(str(endpoint), settings, engine, subject.profile.system_prompt)
        folder = out or config.with_name(f"{config.stem}-audit")
        run = Collection(server, asked, folder, concurrency, common.progress)
        resumed = f" {run.resumed:,} are already in {run.path}." if run.resumed else ""
        common.say(
            f"Asking {server.model} for {len(asked):,} answers and at most "
            f"{sum(COUNTS.values())} more for comparison, {concurrency} at a time.{resumed}"
        )
        writer = server.assist if assist is None else None
        try:
            auditor = Audit(subject, alpha, model or writer, common.progress, writer)
            findings = auditor.of_endpoint(run, without_mark.answers, is_gate=least is not None)
        except KeyboardInterrupt:
            common.say(f"Stopped. The same command goes on from the answers in {run.path}.")
            raise
        findings.source["prompts"] = "own" if prompts else "built_in"
        if any(each.logged for each in asked):
            findings.source["prompts"] = "logged"
        marked = SampleSet(run.answers, str(run.path))
        common.say(f"The answers are kept in {run.path}")

    if least is not None:
        findings.fail_under = least
        findings.passed = findings.gate_fault() is None
    if html:
        common.write_report(html, render_audit(findings))
    if metrics:
        _require_metrics_path(metrics)  # Again, since a file may have been saved there meanwhile.
        write_file(metrics, render_metrics(findings))
    if as_json:
        print(json.dumps(asdict(findings), allow_nan=False))
    else:
        print_audit(common.report_console(), findings)
    status = 0
    if calibrate:
        try:
            report = calibrate_and_save(config, subject.profile, marked, without_mark, alpha)
            common.say(report.announcement)
        except InputError as error:
            # What follows a backtick is the advice to run an audit.
            common.say(f"Error: No calibration was saved. {str(error).partition(' `')[0]}")
            status = common.BAD_INPUT
    raise typer.Exit(GATE_FAILED if findings.passed is False else status)


def _require_metrics_path(path: Path) -> None:
    """Refuse a --metrics that would replace anything but an earlier audit's."""
    from spotmark.audit.metrics import is_metrics_file

    common.require_output_path("--metrics", path, is_metrics_file, "an audit's metrics")


def _parse_share(written: str) -> float:
    """Read a share written as 0.6, 60 or 60%, or raise ConfigError."""
    with suppress(ValueError):
        number = float(written.strip().removesuffix("%"))
        if 0 <= (share := number / 100 if number > 1 or "%" in written else number) <= 1:
            return share
    raise ConfigError("--fail-under takes a share, such as 0.6 or 60%.")


def _load_subject(config: Path, name: str | None) -> Subject:
    """Load the profile to audit, and those others in the file whose keys are at hand."""
    from spotmark.audit.variants import Subject
    from spotmark.formats.fields import own_part
    from spotmark.profiles.file import current_entry, load_profiles, read_entries
    from spotmark.profiles.profile import loaded

    entry = current_entry(config, name)
    profile = loaded(load_profiles(config, [entry.name])[0])
    profile.tokenizer  # noqa: B018  It may be refused, and should be before anything is asked.
    others = []
    for other in read_entries(config):
        with suppress(SpotmarkError):  # Its key need not be at hand.
            if other != entry and (opened := loaded(other.open(config))).tokenizer:
                others.append(opened)
    return Subject(
        profile=profile,
        config=own_part(entry.config(config.parent)),
        config_path=entry.config_path(config.parent),
        file=config,
        others=others,
    )


def _request_fields(subject: Subject, named: dict[str, Any], request: Path | None) -> Settings:
    """Return the settings to send with each request.

    The options that the user `named` override the `request` file, which overrides the profile's.
    """
    from spotmark.audit.endpoint import Settings
    from spotmark.profiles.file import read_engine_config

    more = {} if request is None else read_engine_config(request)
    if clash := [name for name in _OURS_TO_SET if name in more]:
        raise ConfigError(f"{request} must not set {clash[0]!r}, which the audit decides.")
    for name, most in ("temperature", 100), ("top_p", 1):
        if named[name] is not None:
            require_between(f"--{name.replace('_', '-')}", named[name], 0, most, ends=True)
    if "max_completion_tokens" in more:
        more["max_tokens"] = more.pop("max_completion_tokens")
    usual = subject.profile.decoding._asdict() | {"max_tokens": 400}
    settings = Settings(_without_none(usual), _without_none(more) | _without_none(named))
    if not isinstance(settings.all["max_tokens"], int):
        raise ConfigError(f"In {request}, max_tokens must be a whole number.")
    return settings


def _without_none(fields: dict[str, Any]) -> dict[str, Any]:
    """Leave out the fields that have no value."""
    return {name: value for name, value in fields.items() if value is not None}
