"""`spotmark demo`."""

import json

from spotmark.cli import common


def demo(as_json: common.JsonOption = False, html: common.HtmlOption = None) -> None:
    """Check a bundled sample and compare the finding with the truth. Needs no set-up."""
    from rich.text import Text

    from spotmark.demo import check_sample
    from spotmark.report.html import render_html
    from spotmark.report.terminal import print_report, print_truth

    common.require_report_path(html)
    document, story = check_sample()
    truth = document.truth or []
    if as_json:
        spans = [{"start": start, "end": end} for start, end in truth]
        print(json.dumps({"file": document.name, **document.result.to_dict(), "truth": spans}))
    else:
        console = common.report_console()
        console.print(Text(f"{story} The check below is given the text and the key, no more.\n"))
        print_report(console, document)
        console.print()
        print_truth(console, document)
    common.write_report(html, render_html([document]))
