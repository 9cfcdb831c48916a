import pytest
from playwright.sync_api import expect
from servers import LEVELS, serving
from support import write_keyring


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """With a token of each level in `tokens`."""
    write_keyring(folder := tmp_path_factory.mktemp("server"))
    limits = "--max-body-mb", "3", "--max-characters", "50000", "--max-batch", "5", "--queue", "4"
    with serving(folder, "--issuer", "example.org", *limits) as running:
        running.tokens = {level: running.token(level, level) for level in LEVELS}
        yield running


@pytest.fixture
def page(browser, server):
    page = browser.new_page(viewport={"width": 390, "height": 720})
    messages, requests = [], []
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", lambda error: messages.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(server.url)
    page.get_by_label("Access token").fill(server.tokens["full"])
    expect(page.locator("#level")).to_contain_text("shows everything")
    yield page
    page.close()
    assert [each for each in messages if "Failed to load resource" not in each] == []
    assert all(url.removeprefix("blob:").startswith(server.url) for url in requests)
