"""The chat page's models, stored conversations and versions, in Chromium."""

import contextlib
import json
import re

import pytest
from browsing import COMPLETIONS, PHONE, button, converse, message, mock_stream, needs_chromium, say
from browsing import browser as browser
from browsing import endless as endless
from browsing import visit as visit
from parrot import THINKER, THINKS_THEN_SAYS_OK, make_parrot
from playwright.sync_api import expect
from serving import Server

pytestmark = needs_chromium
NAMES = ["llama3.2:3b", "owner/name:int4", "<b>" + "long" * 30, *(f"m{i}" for i in range(40))]
# Browsers hold chats in this form, so every later release must open it.
VERSION_1 = """{"version": 1, "updated": 1700000000000, "model": "parrot", "think": false,
  "system": "Be brief.", "last": "c", "turns": [
  {"id": "a", "parent": null, "question": "A", "thinking": "", "content": "Old", "model": "x",
   "note": ""},
  {"id": "b", "parent": null, "question": "A", "thinking": "Hm", "content": "*New*", "model": "x",
   "note": "Stopped"},
  {"id": "c", "parent": "b", "question": "B", "thinking": "", "content": "End", "model": "parrot",
   "note": "1 token"}]}"""
FILL_STORAGE = """() => {
  for (let size = 1 << 22, key = 0; size; ) {
    try { localStorage.setItem(key++, "x".repeat(size)); } catch { size >>= 1; }
  }
}"""
FORBID_STORAGE = """for (const name of ["localStorage", "sessionStorage"]) {
  Object.defineProperty(window, name, { get() { throw new DOMException("", "SecurityError"); } });
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("model")):
        model = folder / make_parrot(THINKS_THEN_SAYS_OK, template=THINKER)
    with Server(model) as running:
        yield running


def chats(page):
    return page.get_by_role("navigation").get_by_role("link")


def expect_log(page, *texts):
    expect(page.locator(".question, .content")).to_have_text(list(texts))


def expect_notice(page, words):
    expect(page.get_by_role("status").filter(has_text=words)).to_be_visible()


def request_of(page, action):
    with page.expect_request(COMPLETIONS) as sent:
        action()
    expect(button(page, "Send")).to_be_visible()
    return sent.value.post_data_json


def ask(page, text):
    return request_of(page, lambda: say(page, text))


def start(page, text):
    button(page, "New chat").click()
    converse(page, text)


def delete(page, title):
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, f"Delete “{title}”").first.click()


def hold(page):
    """The requests for answers, which wait until the test lets them go on."""
    held = []
    page.route(COMPLETIONS, lambda route: held.append(route))
    return held


def plant(page, **texts):
    for name, text in texts.items():
        page.evaluate("pair => localStorage.setItem(...pair)", [f"lacuna.chat.{name}", text])


def test_a_chat_remembers_its_model_even_if_that_is_gone(visit, server):
    models = list(NAMES)
    page = visit(server, models=models)
    mock_stream(page, {"content": "OK"})
    choice = page.get_by_label("Model")
    expect(choice.get_by_role("option")).to_have_text(NAMES)
    assert ask(page, "A")["model"] == NAMES[0]
    button(page, "New chat").click()
    choice.select_option(NAMES[1])
    assert ask(page, "B")["model"] == NAMES[1]
    expect(visit(server, beside=page, models=models).get_by_label("Model")).to_have_value(NAMES[1])
    chats(page).last.click()
    expect(choice).to_have_value(NAMES[0])

    del models[0]
    page.route(COMPLETIONS, lambda route: route.fulfill(status=404), times=1)
    converse(page, "C")
    expect_notice(page, "no longer has this chat's model, llama3.2:3b")
    page.reload()
    message(page).press("Enter")
    expect(page.get_by_role("alert")).to_have_text("Choose a model first.")
    expect(message(page)).to_have_value("C")
    choice.select_option("m7")
    assert ask(page, "C")["model"] == "m7"
    expect(page.locator(".author")).to_have_text([NAMES[0], "m7"])
    expect(page.locator("#model-notice")).to_be_empty()


def test_with_no_model_it_says_how_to_get_one(visit, server):
    models = []
    page = visit(server, models=models)
    expect(page.get_by_text("lacuna pull NAME")).to_be_visible()
    message(page).fill("A")
    message(page).press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("no model")
    models.append("parrot")
    assert request_of(page, button(page, "Send").click)["model"] == "parrot"
    expect_log(page, "A", "OK")
    expect(page.get_by_text("lacuna pull NAME")).to_be_hidden()


def test_a_wait_shows_and_a_reload_gives_the_message_back(visit, server):
    page = visit(server)
    hold(page)
    say(page, "A")
    expect(page.locator(".speed")).to_have_text(re.compile(r"^Waiting for parrot… \d+ s$"))
    page.reload()
    expect(message(page)).to_have_value("A")


def test_thinking_is_the_servers_until_it_is_switched(visit, server):
    page = visit(server)
    for choice, sent, thought in (
        ("default", "nothing", "abc"),
        ("off", False, ""),
        ("on", True, "abc"),
    ):
        if choice != "default":
            page.get_by_label("Thinking").select_option(label=f"Thinking: {choice}")
            page.reload()
        assert ask(page, "A").get("think", "nothing") == sent
        expect(page.locator(".thinking").last).to_have_text(thought)


def test_chats_are_listed_switched_and_deleted(visit, server):
    page = visit(server)
    converse(page, "<i>A</i>")
    start(page, "B")
    button(page, "System prompt").click()
    page.keyboard.type("Be brief.")
    page.reload()
    expect(chats(page)).to_have_text(["B", "<i>A</i>"])
    expect_log(page, "B", "OK")
    chats(page).last.press("Enter")
    expect(chats(page).last).to_have_attribute("aria-current", "true")
    assert converse(page, "C") == [("user", "<i>A</i>"), ("assistant", "OK"), ("user", "C")]
    page.go_back()
    expect(page.get_by_label("System prompt")).to_have_value("Be brief.")
    button(page, "Delete “B”").click()  # Playwright says no to a dialog.
    expect(chats(page)).to_have_text(["<i>A</i>", "B"])
    delete(page, "B")
    expect_log(page)
    expect(chats(page)).to_be_focused()
    page.reload()
    expect(chats(page)).to_have_text(["<i>A</i>"])


def test_leaving_keeps_what_has_come(visit, endless):
    page = visit(endless)
    say(page, "A")
    expect(page.locator(".content")).to_contain_text("On and on.")
    page.reload()
    expect(page.locator(".content")).to_contain_text("On and on.")
    expect(page.locator(".speed")).to_contain_text(re.compile("Stopped|Interrupted"))


def test_switching_ends_an_attempt_in_its_own_chat(visit, server):
    page = visit(server)
    converse(page, "A")
    start(page, "B")
    hold(page)
    say(page, "C")
    chats(page).last.click()
    expect_log(page, "A", "OK")
    expect(message(page)).to_have_value("C")
    page.go_back()
    expect_log(page, "B", "OK")


def test_two_tabs_keep_each_others_turns(visit, server):
    first = visit(server)
    second = visit(server, beside=first)
    converse(first, "A")
    converse(second, "B")
    expect(chats(first)).to_have_text(["B", "A"])
    chats(second).last.click()
    converse(first, "C")
    expect_log(second, "A", "OK", "C", "OK")

    held = hold(first)
    say(first, "D")
    converse(second, "E")
    expect(first.locator(".speed").last).to_contain_text("Waiting")
    held[0].continue_()
    expect(second.get_by_role("group", name="Version 1 of 2")).to_be_visible()
    expect_log(second, "A", "OK", "C", "OK", "E", "OK")
    second.reload()
    expect_log(second, "A", "OK", "C", "OK", "D", "OK")

    delete(first, "A")
    expect_notice(second, "no longer saved")
    assert len(converse(second, "F")) == 7
    expect(chats(first)).to_have_text(["A", "B"])


def test_a_full_storage_loses_nothing_and_is_used_when_there_is_room(visit, server):
    page = visit(server)
    converse(page, "A" * 80)
    page.evaluate(FILL_STORAGE)
    start(page, "B")
    expect_notice(page, "storage is full")
    expect(chats(page).first).to_contain_text("Not saved")
    chats(page).last.click()
    expect_log(page, "A" * 80, "OK")
    chats(page).first.click()
    expect_log(page, "B", "OK")
    delete(page, "A" * 80)
    expect(page.locator("#store-notice")).to_be_empty()
    page.reload()
    expect_log(page, "B", "OK")


def test_a_forbidden_storage_leaves_a_working_page(visit, server):
    page = visit(server, script=FORBID_STORAGE)
    expect_notice(page, "forbids storage")
    converse(page, "A")
    start(page, "B")
    chats(page).last.click()
    expect_log(page, "A", "OK")


def test_version_1_opens_and_what_cannot_be_read_is_left_alone(visit, server):
    good = json.loads(VERSION_1)
    changes = [{"last": "z"}, {"turns": [None]}, {"turns": good["turns"][::-1]}, {"model": 1}]
    damaged = [VERSION_1[:99], "", "null", *(json.dumps(good | change) for change in changes)]
    texts = {f"d{i}": text for i, text in enumerate(damaged)} | {"new": '{"version": 2}'}
    page = visit(server)
    plant(page, good=VERSION_1, **texts)
    page.reload()
    expect(chats(page).filter(has_text="Damaged")).to_have_count(len(damaged))
    chats(page).filter(has_text="newer").click()
    expect_notice(page, "cannot be opened. Saved by a newer Lacuna.")
    chats(page).first.click()
    expect_log(page, "A", "New", "B", "End")
    expect(page.locator(".about")).to_have_text(["xStopped", "parrot1 token"])

    plant(page, good="{")
    sent = ask(page, "C")
    assert [m["content"] for m in sent["messages"]] == ["Be brief.", "A", "*New*", "B", "End", "C"]
    assert sent["think"] is False
    page.reload()
    expect_log(page, "A", "New", "B", "End", "C", "OK")
    stored = page.evaluate("({ ...localStorage })")
    assert all(stored[f"lacuna.chat.{id}"] == text for id, text in (texts | {"good": "{"}).items())


def test_editing_and_regenerating_keep_the_earlier_versions(visit, server):
    page = visit(server)
    converse(page, "A")
    converse(page, "B")
    mock_stream(page, {"content": "Again"})
    sent = request_of(page, button(page, "Regenerate").last.click)
    assert [turn["content"] for turn in sent["messages"]] == ["A", "OK", "B"]
    expect_log(page, "A", "OK", "B", "Again")

    button(page, "Edit").first.press("Enter")
    page.keyboard.type("dropped")
    page.keyboard.press("Escape")
    page.keyboard.press("Enter")
    page.keyboard.type("2")
    sent = request_of(page, lambda: page.keyboard.press("Enter"))
    assert sent["messages"] == [{"role": "user", "content": "A2"}]
    expect(message(page)).to_be_focused()
    page.reload()
    expect_log(page, "A2", "Again")
    button(page, "Previous version").press("Enter")
    expect_log(page, "A", "OK", "B", "Again")
    expect(button(page, "Previous version").first).to_be_focused()
    button(page, "Previous version").last.click()
    assert [text for _, text in converse(page, "C")] == ["A", "OK", "B", "OK", "C"]


def test_a_failed_attempt_loses_nothing(visit, server):
    page = visit(server)
    converse(page, "A")
    converse(page, "B")
    message(page).fill("Draft")
    page.route(COMPLETIONS, lambda route: route.fulfill(status=500))
    request_of(page, button(page, "Regenerate").first.click)
    expect(page.get_by_role("alert")).to_contain_text("500")
    button(page, "Edit").first.click()
    editor = page.get_by_role("textbox", name="Edited message")
    editor.fill("A2")
    request_of(page, button(page, "Ask again").click)
    expect(editor).to_have_value("A2")
    expect(editor).to_be_focused()
    expect_log(page, "A", "OK", "B", "OK")

    mock_stream(page, {"content": "Half"}, end="")
    request_of(page, button(page, "Ask again").click)
    expect_log(page, "A2", "Half")
    button(page, "Previous version").click()
    expect_log(page, "A", "OK", "B", "OK")
    expect(editor).to_have_count(0)
    expect(message(page)).to_have_value("Draft")


def test_a_phone_shows_the_list_in_place_of_the_chat(visit, server):
    page = visit(server, models=NAMES[2:], **PHONE)
    mock_stream(page, {"content": "OK"})
    message(page).fill("w" * 100)
    request_of(page, button(page, "Send").tap)
    expect(chats(page)).to_have_count(0)
    for part in ("html", "main", "nav"):
        assert page.locator(part).evaluate("part => part.scrollWidth") <= 320
    assert page.get_by_label("Model").bounding_box()["width"] > 140
    button(page, "New chat").tap()
    button(page, "Chats").tap()
    expect(message(page)).to_be_hidden()
    chats(page).tap()
    expect_log(page, "w" * 100, "OK")
    expect(message(page)).to_be_visible()
