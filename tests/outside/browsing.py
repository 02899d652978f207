"""Opens the chat page in Chromium, and works its controls."""

import contextlib
import json
import re
import shutil
from urllib.parse import urlsplit

import pytest
from harness import edit_json
from parrot import make_parrot
from playwright.sync_api import expect, sync_playwright
from serving import SLOW, Server

CHROMIUM = shutil.which("chromium")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs chromium: apt install chromium")
COMPLETIONS, MODELS = "**/v1/chat/completions", "**/v1/models"
PHONE = {"viewport": {"width": 320, "height": 600}, "is_mobile": True, "has_touch": True}


def parrot_saying(folder, text, after):
    """The token `~` is spelled as the whole of `text`."""
    with contextlib.chdir(folder):
        model = folder / make_parrot(["\n", "~", after])
    tokenizer = json.loads((model / "tokenizer.json").read_text())["model"]
    tokenizer["vocab"][text] = tokenizer["vocab"].pop("~")
    edit_json(model / "tokenizer.json", model=tokenizer)
    return model


@pytest.fixture
def endless(tmp_path):
    model = parrot_saying(tmp_path, "On and on.\n", "~")
    edit_json(model / "config.json", max_position_embeddings=200_001)
    with Server(model, *SLOW, "--parallel", 1, "--max-queue", 0) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    names = "--host-resolver-rules=MAP pi.local 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=[names, "--no-proxy-server"]
        )


@pytest.fixture
def visit(browser):
    """No page may throw, break its policy, or ask for anything but its files and the API."""
    faults = []

    def open_page(server, host="127.0.0.1", beside=None, models=None, script="", **device):
        """A tab `beside` another shares its storage. The list `models` stands for the server's."""

        def offer(route):
            route.fulfill(json={"data": [{"id": name} for name in models]})

        def check_request(request):
            url = urlsplit(request.url)
            is_known = re.search(r"/(\w+\.(js|css)|v1/(models|chat/completions))?$", url.path)
            if url.netloc != f"{host}:{server.port}" or not is_known:
                faults.append(request.url)

        page = (beside.context if beside else browser.new_context(**device)).new_page()
        page.add_init_script(script)
        if models is not None:
            page.route(MODELS, offer)
        page.on("request", check_request)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.goto(f"http://{host}:{server.port}/")
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert faults == []


def message(page):
    return page.get_by_label("Message", exact=True)


def button(page, name):
    return page.get_by_role("button", name=name)


def say(page, text):
    """The messages that the page sends."""
    message(page).fill(text)
    with page.expect_request(COMPLETIONS) as sent:
        message(page).press("Enter")
    return [(turn["role"], turn["content"]) for turn in sent.value.post_data_json["messages"]]


def converse(page, text):
    sent = say(page, text)
    expect(button(page, "Send")).to_be_visible()
    return sent


def mock_stream(page, *deltas, end="data: [DONE]\n\n"):
    events = [f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n" for delta in deltas]
    page.route(COMPLETIONS, lambda route: route.fulfill(body="".join([":\n\n", *events, end])))
