"""The cache heals by itself, and `list` and `rm` look after it."""

import json
import os
import pwd
import shutil
from pathlib import Path

import pytest
from harness import Tbm, lacuna, refusal
from mock_hub import (
    CONVERSIONS,
    DOWNLOAD,
    NAME,
    WEIGHTS,
    files_in,
    fill_hugging_faces_cache,
    listed,
    needs_hub,
    pulled,
    status,
)

pytestmark = needs_hub
INT8 = CONVERSIONS / "int8.tbm"


def assert_answers(name=NAME):
    result = lacuna("run", name, "Well?")
    assert result.stdout == "OK\n"
    return result.stderr


def zero_the_head(path):
    data = path.read_bytes()
    start = Tbm(path).entry("lm_head.weight")["offset"] + 4096 if path == INT8 else 60_000
    path.write_bytes(data[:start] + bytes(40_000) + data[start + 40_000 :])


def cut_short(path):
    os.truncate(path, 9000)


def leave_the_cache_of_f49ed42(folder):
    shutil.copytree(folder, DOWNLOAD)
    (DOWNLOAD / ".complete").touch()


def convert_as_f49ed42():
    CONVERSIONS.mkdir(parents=True)
    lacuna("convert", DOWNLOAD, "-o", INT8, "--dtype", "int8", "--method", "magnitude")
    Tbm(INT8).save(INT8)


@pytest.mark.parametrize(("suffix", "dtype"), [("", "int8"), (":int4", "int4"), (":bf16", "bf16")])
def test_a_name_is_fetched_and_converted_once(hub, suffix, dtype):
    assert "Converting" in assert_answers(NAME + suffix)
    hub.requests.clear()
    assert "Converting" not in assert_answers(NAME + suffix)
    assert hub.requests == []
    converted = Tbm(CONVERSIONS / f"{dtype}.tbm")
    assert converted.entry("model.layers.0.mlp.up_proj.weight")["dtype"] == dtype


@pytest.mark.parametrize("damage", [Path.unlink, cut_short, zero_the_head])
def test_damaged_weights_alone_are_fetched_again(hub, parrot, damage):
    pulled()
    damage(DOWNLOAD / WEIGHTS)
    refusal("verify", DOWNLOAD)
    hub.requests.clear()
    assert_answers(f"{NAME}:exact")
    assert hub.downloads() == [WEIGHTS]
    assert files_in(DOWNLOAD) == files_in(parrot)


@pytest.mark.parametrize("damage", [Path.unlink, cut_short, zero_the_head])
def test_a_damaged_conversion_is_made_again_without_the_hub(hub, damage):
    assert_answers()
    whole = INT8.read_bytes()
    damage(INT8)
    hub.requests.clear()
    assert_answers()
    assert (INT8.read_bytes(), hub.requests) == (whole, [])


def hide(hub, file):
    hub.on_each = lambda reply: hub.requests[-1].file == file and status(404)(reply)


def test_a_template_that_the_hub_hid_is_fetched_when_a_chat_needs_it(hub):
    hide(hub, "chat_template.jinja")
    assert "no chat template" in refusal("run", NAME, "Well?")
    hide(hub, None)
    assert_answers()


@pytest.mark.parametrize("file", ["generation_config.json", "tokenizer_config.json"])
def test_pull_asks_again_for_a_file_that_the_hub_hid(hub, parrot, file):
    hide(hub, file)
    assert file not in pulled()
    hide(hub, None)
    assert pulled() == files_in(parrot)


def test_healing_keeps_the_commit_and_its_sound_files(hub, parrot):
    want = pulled()
    assert_answers()
    (parrot / WEIGHTS).write_bytes(want[WEIGHTS][:-1] + b"\1")
    hub.publish(parrot)
    (DOWNLOAD / "tokenizer_config.json").unlink()
    hide(hub, "tokenizer_config.json")
    assert "404" in refusal("pull", NAME)
    hide(hub, "chat_template.jinja")
    assert pulled() == want
    assert INT8.exists()


def test_damage_is_named_when_offline(hub, monkeypatch):
    pulled()
    zero_the_head(DOWNLOAD / WEIGHTS)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert f"{WEIGHTS} is missing or damaged" in refusal("run", NAME, "Well?")


def test_the_cache_of_f49ed42_works_offline_and_is_kept_online(hub, parrot, monkeypatch):
    leave_the_cache_of_f49ed42(parrot)
    convert_as_f49ed42()
    with monkeypatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        assert "warning" not in assert_answers()
    assert_answers()
    assert hub.requests and hub.downloads() == []
    hub.requests.clear()
    assert_answers()
    assert hub.requests == []


def test_a_conversion_of_f49ed42_works_without_its_download(hub, parrot):
    leave_the_cache_of_f49ed42(parrot)
    convert_as_f49ed42()
    shutil.rmtree(DOWNLOAD)
    assert_answers()
    assert hub.requests == []


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        (WEIGHTS, zero_the_head),
        ("tokenizer.json", Path.unlink),
        ("chat_template.jinja", lambda path: path.write_text("<html>Sign in</html>")),
    ],
)
def test_the_cache_of_f49ed42_heals(hub, parrot, file, damage):
    leave_the_cache_of_f49ed42(parrot)
    damage(DOWNLOAD / file)
    convert_as_f49ed42()
    assert_answers()
    assert hub.downloads() == [file]
    assert files_in(DOWNLOAD) == files_in(parrot)


@pytest.mark.parametrize("fault", [status(401), status(429, {"Retry-After": 500})])
def test_what_was_converted_unchecked_is_checked_when_the_hub_is_back(hub, parrot, fault):
    leave_the_cache_of_f49ed42(parrot)
    zero_the_head(DOWNLOAD / WEIGHTS)
    hub.on_each = fault
    assert "unchecked" in lacuna("run", NAME, "Well?", "-n", 2).stderr
    hub.on_each = lambda reply: None
    assert "is replaced" in assert_answers()


def test_hugging_faces_cache_is_reused_while_it_is_sound(hub, parrot):
    snapshot = fill_hugging_faces_cache(parrot)
    assert lacuna("pull", NAME).stdout.endswith("snapshots/abc\n")
    assert hub.requests == []
    zero_the_head(snapshot / WEIGHTS)
    assert pulled() == files_in(parrot)


def test_list_and_rm(hub):
    assert listed() == []
    for name in (NAME, f"{NAME}:int4", "owner/other"):
        assert_answers(name)
    others = [("owner/other", "exact"), ("owner/other", "int8")]
    assert listed() == [(NAME, "exact"), (NAME, "int4"), (NAME, "int8"), *others]
    assert json.loads(lacuna("list", "--json").stdout)[2]["bytes"] == INT8.stat().st_size
    assert lacuna("list").stdout.splitlines()[2].split()[:2] == [NAME, "int4"]
    lacuna("rm", f"{NAME}:int4")
    assert listed() == [(NAME, "exact"), (NAME, "int8"), *others]
    assert "not in Lacuna's cache" in refusal("rm", f"{NAME}:int4")
    lacuna("rm", NAME)
    assert listed() == others
    assert not DOWNLOAD.exists() and not CONVERSIONS.exists()


def test_rm_takes_a_partial_download_and_goes_past_a_wrong_name(hub):
    hide(hub, WEIGHTS)
    refusal("pull", NAME)
    assert listed() == [(NAME, "partial")]
    assert "owner/other" in refusal("rm", "owner/other", f"{NAME}:partial")
    assert listed() == []


def test_rm_touches_only_lacunas_cache(hub, parrot):
    before = files_in(parrot)
    snapshot = fill_hugging_faces_cache(parrot)
    assert_answers()
    DOWNLOAD.parent.mkdir(parents=True)
    DOWNLOAD.symlink_to(parrot.resolve())
    lacuna("rm", NAME)
    for name in (NAME, "parrot", "../..", "owner/..", f"{NAME}:../../../../../parrot/model"):
        refusal("rm", name)
    assert files_in(parrot) == files_in(snapshot) == before


def test_a_mistyped_name_or_type_gets_a_suggestion(hub, monkeypatch):
    pulled()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for words in (
        ["run", "owner/modle", "Well?"],
        ["run", "model", "Well?"],
        ["rm", "onwer/model"],
    ):
        assert f'did you mean "{NAME}"' in refusal(*words)
    assert 'did you mean "int4"' in refusal("run", f"{NAME}:itn4", "Well?")


def test_without_home_the_cache_is_in_the_users_folder(monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", pwd.getpwuid(os.getuid()).pw_dir)
    at_home = lacuna("list")
    monkeypatch.delenv("HOME")
    homeless = lacuna("list")
    assert (homeless.stdout, homeless.stderr) == (at_home.stdout, at_home.stderr)
