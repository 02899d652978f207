"""The chat page, in Chromium."""

import re
from urllib.parse import urlsplit

import pytest
from browsing import (
    MODELS,
    PHONE,
    button,
    converse,
    message,
    mock_stream,
    needs_chromium,
    parrot_saying,
    say,
)
from browsing import browser as browser
from browsing import endless as endless
from browsing import visit as visit
from playwright.sync_api import expect
from serving import Server
from test_page_route import LanServer

pytestmark = needs_chromium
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


@pytest.fixture(scope="module")
def parrot(tmp_path_factory):
    return parrot_saying(tmp_path_factory.mktemp("model"), ANSWER, "<|im_end|>")


@pytest.fixture(scope="module")
def server(parrot):
    with Server(parrot) as running:
        yield running


def test_no_text_is_run_as_html(visit, server):
    page = visit(server)
    converse(page, HOSTILE)
    expect(page.locator(".question")).to_have_text(HOSTILE)
    expect(page.locator(".content p")).to_have_text(HOSTILE.partition("![")[0] + "c")
    assert page.locator("pre").text_content() == CODE
    expect(page.locator("#log script, #log img")).to_have_count(0)
    expect(page.get_by_role("log").get_by_role("link")).to_have_attribute(
        "href", "http://other.example/c.png"
    )
    assert page.evaluate("window.ran") is None


def test_system_prompt_history_and_new_chat(visit, server):
    page = visit(server)
    expect(page.get_by_label("Model")).to_have_value("parrot")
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
    with LanServer(parrot) as server:
        page = visit(server, "pi.local", **PHONE)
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
        message(page).fill("A")
        with page.expect_response(MODELS):
            message(page).press("Enter")
        expect(page.get_by_label("API key")).to_be_focused()
        for key, alert in (("wrong", "That API key is wrong."), ("kéy", "")):
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_have_text(alert)
        page.keyboard.press("Enter")
        expect(page.locator("pre")).to_have_text(CODE)
        page.reload()
        converse(page, "B")
        expect(page.locator("pre")).to_have_count(2)
        assert "kéy" not in page.evaluate("JSON.stringify(localStorage)")
        expect(visit(server, beside=page).get_by_role("alert")).to_contain_text("needs its API key")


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
    page.get_by_text("Thinking", exact=True).press("Enter")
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
