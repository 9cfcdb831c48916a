"""What a user does on the web page."""

from pathlib import Path


def check(page, text=None):
    if text is not None:
        page.get_by_label("Paste the text").fill(text)
    press(page, "Check")
    return page.locator("#result h1").first


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose(page, files):
    payloads = [{"name": n, "mimeType": "a/b", "buffer": content} for n, content in files.items()]
    page.set_input_files("#file", payloads)


def drop(page, path, x=200, y=300):
    """As the system does it."""
    data = {"items": [], "files": [str(Path(path).absolute())], "dragOperationsMask": 1}
    tools = page.context.new_cdp_session(page)
    for kind in "dragEnter", "dragOver", "drop":
        tools.send("Input.dispatchDragEvent", {"type": kind, "x": x, "y": y, "data": data})


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).or_(page.get_by_role("button", name=name)).click()
    started.value.save_as(path := Path(started.value.suggested_filename).absolute())
    return path
