"""The chat page, in Chromium."""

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
from test_page_route import LanServer

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium: apt install chromium")
COMPLETIONS = "**/v1/chat/completions"
HOSTILE = (
    "<script>window.ran = 1</script> <img src=x onerror='window.ran = 1'> "
    "[a](javascript:window.ran=1) [b](data:text/html,x) ![c](http://other.example/c.png)"
)
CODE = "if a < b:\n    print('</pre>')"
ANSWER = f"{HOSTILE}\n```python\n{CODE}"
MARKDOWN = {
    "# A\nb\n\n---": "<h2>A</h2><p>b</p><hr>",
    "*a **b** c* ***d*** ~~e~~": "<p><em>a <strong>b</strong> c</em> "
    "<em><strong>d</strong></em> <del>e</del></p>",
    r"a_b_c 2 * 3 * 4 \*d\* ``*`*`` **e": "<p>a_b_c 2 * 3 * 4 *d* <code>*`*</code> **e</p>",
    "[*a*](mailto:b) (http://c.example/d_(e)).": '<p><a href="mailto:b"><em>a</em></a> '
    '(<a href="http://c.example/d_(e)">http://c.example/d_(e)</a>).</p>',
    "9. a\n  - b\n\n10. c\n\nd": '<ol start="9"><li><p>a</p><ul><li><p>b</p></li></ul></li>'
    "<li><p>c</p></li></ol><p>d</p>",
    "> a\n> > b\n\nc": "<blockquote><p>a</p><blockquote><p>b</p></blockquote></blockquote><p>c</p>",
    "a\nb|c\n-|-:\n`d\\|e`|f": '<p>a</p><table><tr><th>b</th><th class="right">c</th></tr>'
    '<tr><td><code>d|e</code></td><td class="right">f</td></tr></table>',
    "a\nb|c\n-|-x": "<p>a\nb|c\n-|-x</p>",
    "````md\n```\n\n# a\n````\nb": '<figure><figcaption>md<button class="copy"></button>'
    "</figcaption><pre>```\n\n# a</pre></figure><p>b</p>",
}
RENDER = """async (pieces) => {
  const { MarkdownView } = await import("./markdown.js");
  const element = document.createElement("div");
  const view = new MarkdownView(element);
  const start = performance.now();
  for (const piece of pieces) view.append(piece);
  return [element.innerHTML, performance.now() - start];
}"""


def parrot_saying(folder, text, after):
    """The token `~` is spelled as the whole of `text`."""
    with contextlib.chdir(folder):
        model = folder / make_parrot(["\n", "~", after])
    tokenizer = json.loads((model / "tokenizer.json").read_text())["model"]
    tokenizer["vocab"][text] = tokenizer["vocab"].pop("~")
    edit_json(model / "tokenizer.json", model=tokenizer)
    return model


@pytest.fixture(scope="module")
def parrot(tmp_path_factory):
    return parrot_saying(tmp_path_factory.mktemp("model"), ANSWER, "<|im_end|>")


@pytest.fixture(scope="module")
def server(parrot):
    with Server(parrot) as running:
        yield running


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

    def open_page(server, host="127.0.0.1", **device):
        def check_request(request):
            url = urlsplit(request.url)
            is_known = re.search(r"/(\w+\.(js|css)|v1/(models|chat/completions))?$", url.path)
            if url.netloc != f"{host}:{server.port}" or not is_known:
                faults.append(request.url)

        page = browser.new_page(**device)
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
    return page.get_by_label("Message")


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


def test_no_text_is_run_as_html(visit, server):
    page = visit(server)
    converse(page, HOSTILE)
    expect(page.locator(".question")).to_have_text(HOSTILE)
    expect(page.locator(".content p")).to_have_text(HOSTILE.partition("![")[0] + "c")
    assert page.locator("pre").text_content() == CODE
    expect(page.locator("#log script, #log img")).to_have_count(0)
    expect(page.get_by_role("link")).to_have_attribute("href", "http://other.example/c.png")
    assert page.evaluate("window.ran") is None


def test_system_prompt_history_and_new_chat(visit, server):
    page = visit(server)
    expect(page.get_by_role("heading")).to_have_text("Lacuna parrot")
    button(page, "System prompt").click()
    page.keyboard.type("Be brief.")
    system = ("system", "Be brief.")
    assert converse(page, "A") == [system, ("user", "A")]
    expect(page.locator(".speed")).to_have_text(re.compile(r"^\d tokens?"))
    assert converse(page, "B") == [system, ("user", "A"), ("assistant", ANSWER), ("user", "B")]
    button(page, "New chat").click()
    expect(page.get_by_role("article")).to_have_count(0)
    assert converse(page, "C") == [system, ("user", "C")]


def test_shift_enter_and_a_composition_do_not_send(visit, server):
    page = visit(server)
    message(page).fill("A")
    message(page).press("Shift+Enter")
    message(page).dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    expect(message(page)).to_have_value("A\n")
    expect(page.get_by_role("article")).to_have_count(0)


def test_a_phone_on_the_lan(visit, parrot):
    phone = {"viewport": {"width": 320, "height": 600}, "is_mobile": True, "has_touch": True}
    with LanServer(parrot) as server:
        page = visit(server, "pi.local", **phone)
        assert not page.evaluate("isSecureContext")
        message(page).fill("w" * 100)
        message(page).press("Enter")
        expect(message(page)).to_have_value("w" * 100 + "\n")
        button(page, "Send").tap()
        button(page, "Copy the code").tap()
        message(page).press("Control+V")
        expect(message(page)).to_have_value(CODE)
        for part in ("html", "main"):
            assert page.locator(part).evaluate("part => part.scrollWidth") <= 320


def test_under_a_proxys_path(visit, server):
    page = visit(server)
    root, paths = page.url, []

    def forward(route):
        paths.append(urlsplit(route.request.url).path)
        route.fulfill(response=route.fetch(url=route.request.url.replace("/llm/", "/")))

    expect(page.locator("#model")).to_have_text("parrot")
    page.route("**/*", forward)
    page.goto(f"{root}llm/")
    converse(page, "A")
    expect(page.locator("pre")).to_have_text(CODE)
    assert all(path.startswith("/llm/") for path in paths)


def test_asks_for_the_key(visit, parrot):
    with Server(parrot, "--api-key", "kéy") as server:
        page = visit(server)
        expect(page.get_by_role("alert")).to_contain_text("needs its API key")
        converse(page, "A")
        for key, alert in (("wrong", "That API key is wrong."), ("kéy", "")):
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_have_text(alert)
        page.keyboard.press("Enter")
        expect(page.locator("pre")).to_have_text(CODE)
        page.reload()
        expect(page.locator("#model")).to_have_text("parrot")


def test_a_stream_leaves_the_reader_alone_and_stops(visit, endless):
    page = visit(endless)
    scroller, speed = page.get_by_role("main"), page.locator(".speed").last

    def wait_for_more():
        for _ in range(2):
            expect(speed).not_to_have_text(speed.text_content())

    say(page, "A")
    expect(page.locator(".question")).not_to_be_in_viewport()
    expect(speed).to_be_in_viewport()
    expect(speed).to_have_text(re.compile(r"^\d+\.\d tokens/s$"))
    scroller.evaluate("scroller => scroller.scrollTop = 50")
    wait_for_more()
    assert scroller.evaluate("scroller => scroller.scrollTop") == 50
    page.locator(".content p").evaluate(
        "({ firstChild: text }) => getSelection().setBaseAndExtent(text, 3, text, 9)"
    )
    wait_for_more()
    assert page.evaluate("getSelection().toString()") == "and on"
    page.keyboard.press("Escape")
    expect(speed).to_contain_text("Stopped")
    expect(page.locator(".content")).to_contain_text("On and on.")


def test_stop_frees_a_busy_server(visit, endless):
    first, second = visit(endless), visit(endless)
    say(first, "A")
    expect(first.locator(".content")).to_contain_text("On")
    converse(second, "B")
    expect(second.get_by_role("alert")).to_contain_text("busy")
    expect(message(second)).to_have_value("B")
    button(first, "Stop").click()
    expect(message(first)).to_be_focused()
    assert any(endless.ask("/completions", {"prompt": "a"})[0] == 200 for _ in range(2000))
    say(second, "B")
    expect(second.locator(".content")).to_contain_text("On")
    button(second, "New chat").click()
    expect(button(second, "Send")).to_be_visible()
    assert say(second, "C") == [("user", "C")]


def test_a_long_prompt_shows_its_progress(visit, endless):
    page = visit(endless)
    say(page, "a" * 20_000)
    expect(page.locator(".speed")).to_have_text(re.compile(r"^Reading the prompt: \d+%$"))
    button(page, "Stop").click()
    expect(page.get_by_text("Reading the prompt")).to_have_count(0)


def test_an_error_gives_the_message_back(visit, parrot):
    def check(text, words):
        converse(page, text)
        expect(page.get_by_role("alert")).to_contain_text(words)
        expect(message(page)).to_have_value(text)
        expect(page.get_by_role("article")).to_have_count(0)

    with Server(parrot) as server:
        page = visit(server)
        check("a" * 600, "context")
    check("b", "no connection")


def test_thinking_is_folded_and_not_sent_back(visit, server):
    page = visit(server)
    mock_stream(
        page, {"reasoning_content": "Hm, "}, {"reasoning_content": HOSTILE}, {"content": "B"}
    )
    converse(page, "A")
    expect(page.locator(".content")).to_have_text("B")
    expect(page.get_by_text("Hm, <script>")).to_be_hidden()
    page.get_by_text("Thinking").press("Enter")
    expect(page.get_by_text("Hm, <script>")).to_be_visible()
    assert converse(page, "C")[1] == ("assistant", "B")


@pytest.mark.parametrize(
    ("end", "words"), [("", "no connection"), ('data: {"error": {"message": "<b>"}}\n\n', "<b>")]
)
def test_a_broken_stream_keeps_what_came(visit, server, end, words):
    page = visit(server)
    mock_stream(page, {"content": "Half"}, end=end)
    converse(page, "A")
    expect(page.get_by_role("alert")).to_contain_text(words)
    expect(page.locator(".content")).to_have_text("Half")
    expect(page.locator(".speed")).to_have_text("Interrupted")


def test_markdown_is_the_same_whole_and_streamed(visit, server):
    page = visit(server)
    for text, want in [*MARKDOWN.items(), ("\n\n".join(MARKDOWN), "".join(MARKDOWN.values()))]:
        for pieces in ([text], list(text)):
            html, _ = page.evaluate(RENDER, pieces)
            assert re.sub(r' (target|rel|aria-label)="[^"]*"| class=""', "", html) == want


def test_nasty_markdown_takes_linear_time(visit, server):
    page = visit(server)
    units = ["*a ", "[", "](a(", '](a "', "http://(", "> ", "- ", " ", "`", "|", "a|b\n", "_"]
    texts = [unit * (100_000 // len(unit)) + "x" for unit in units]
    texts += ["*a " * 20_000 + "a* " * 20_000, " ".join("`" * n for n in range(500))]
    for pieces in [*([text] for text in texts), ["Some *more* words.\n\n"] * 4000]:
        assert page.evaluate(RENDER, pieces)[1] < 2000, pieces[0][:20]
