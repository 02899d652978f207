"""owner/name/FILE.gguf, against a hub of the test's own."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import lacuna, refusal
from mock_hub import (
    NAME,
    cut,
    fill_hugging_faces_cache,
    flipped,
    listed,
    needs_hub,
    page,
    status,
)
from vocabularies import gguf_vocabulary

pytestmark = needs_hub
FILE = "model-Q4_K_M.gguf"
PARTS = [f"Q8_0/model-0000{part}-of-00002.gguf" for part in (1, 2)]


@pytest.fixture
def files(hub):
    folder = Path("repository")
    (folder / "Q8_0").mkdir(parents=True)
    for name in (FILE, *PARTS):
        (folder / name).write_bytes(gguf_vocabulary(others={"general.name": name * 1000}))
    hub.publish(folder)
    return folder


def pull(file=FILE):
    return Path(lacuna("pull", f"{NAME}/{file}").stdout.strip())


def assert_pulls(files, file=FILE):
    assert pull(file).read_bytes() == (files / file).read_bytes()


def test_a_file_is_fetched_once(hub, files, monkeypatch):
    assert pull().name == FILE
    assert [one.file for one in hub.requests] == [FILE, FILE]
    assert_pulls(files)
    assert len(hub.requests) == 2
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_pulls(files)
    assert "HF_HUB_OFFLINE" in refusal("pull", f"{NAME}/{PARTS[0]}")


def test_any_part_stands_for_all(hub, files):
    first = pull(PARTS[1])
    assert first == pull(PARTS[0])
    assert hub.downloads() == PARTS
    for part in PARTS:
        assert first.with_name(Path(part).name).read_bytes() == (files / part).read_bytes()


def test_the_parts_are_of_one_commit(hub, files):
    want = (files / PARTS[1]).read_bytes()
    (files / PARTS[1]).write_bytes(gguf_vocabulary())
    hub.faults[PARTS[0]] = [lambda reply: hub.publish(files)]
    assert pull(PARTS[0]).with_name(Path(PARTS[1]).name).read_bytes() == want


@pytest.mark.parametrize("fault", [flipped, cut, page, status(404), status(503)])
def test_a_passing_fault_ends_in_the_right_file(hub, files, fault):
    hub.faults[FILE] = [fault]
    assert_pulls(files)


def test_a_failed_download_is_continued(hub, files):
    hub.faults[FILE] = [cut] + 3 * [status(500)]
    assert "HTTP status 500" in refusal("pull", f"{NAME}/{FILE}")
    assert listed() == [(f"{NAME}/{FILE}", "partial")]
    assert_pulls(files)
    assert hub.requests[-1].headers["Range"] == "bytes=5000-"


def test_without_a_hash_a_cut_file_is_noticed(hub, files):
    hub.describes_on = set()
    (files / FILE).write_bytes((files / FILE).read_bytes()[:-9])
    hub.publish(files)
    assert "truncated" in refusal("pull", f"{NAME}/{FILE}")


def test_damage_heals(files):
    path = pull()
    path.write_bytes(path.read_bytes()[:-1] + b"!")
    assert_pulls(files)


def test_two_commands_share_a_download(hub, files):
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(pull, 4 * [FILE]))) == 1
    assert hub.downloads() == [FILE]


def test_hugging_faces_cache_is_reused_while_it_is_whole(hub, files):
    snapshot = fill_hugging_faces_cache(files).absolute()
    assert [pull(), pull(PARTS[1])] == [snapshot / FILE, snapshot / PARTS[0]]
    assert hub.requests == []
    (snapshot / FILE).write_bytes(b"GGUF")
    (snapshot / PARTS[1]).unlink()
    assert_pulls(files)
    assert snapshot not in pull(PARTS[0]).parents


def test_list_and_rm(hub, files, parrot):
    path = pull()
    pull(PARTS[0])
    assert json.loads(lacuna("list", "--json").stdout)[1]["path"] == str(path)
    hub.publish(parrot)
    lacuna("pull", NAME)
    ggufs = [(f"{NAME}/{file}", "gguf") for file in (PARTS[0], FILE)]
    assert listed() == [(NAME, "exact"), *ggufs]
    assert "is not in Lacuna's cache" in refusal("rm", f"{NAME}:int4")
    lacuna("rm", f"{NAME}/{PARTS[1]}")
    assert listed() == [(NAME, "exact"), ggufs[1]]
    assert f'did you mean "{NAME}/{FILE}"' in refusal("rm", f"{NAME}/model-Q4_K_S.gguf")
    lacuna("rm", NAME)
    assert listed() == []
    assert not path.parent.exists()


def test_errors_say_what_to_name(hub, files):
    assert f"{NAME}/FILE.gguf" in refusal("pull", NAME)
    assert "owner/m-GGUF/FILE.gguf" in refusal("pull", "owner/m-GGUF:Q4_K_M")
    assert "has no Q8_0/other.gguf" in refusal("pull", f"{NAME}/Q8_0/other.gguf")
    assert "has its own type" in refusal("pull", f"{NAME}/{FILE}:int4")
    assert "not a hub name" in refusal("pull", f"{NAME}/../{FILE}")
    (files / PARTS[1]).unlink()
    hub.publish(files)
    assert f"has no {PARTS[1]}" in refusal("pull", f"{NAME}/{PARTS[0]}")


@pytest.mark.parametrize("path", ["models/m.gguf", "repository/Q9/m.gguf", "./a/b/m.gguf", "a/b/m"])
def test_a_mistyped_path_is_no_download(hub, files, path):
    assert "No such file" in refusal("run", path, "-p", "a")
    assert hub.requests == []


@pytest.mark.parametrize(
    ("name", "file"),
    [
        (f"{NAME}:Q4_K_M", FILE),
        (f"hf.co/{NAME}:q4_k_m", FILE),
        (f"https://huggingface.co/{NAME}:Q8_0", PARTS[0]),
        (f"hf.co/{NAME}-GGUF", FILE),
        (f"{NAME}-GGUF:BF16", "other.BF16.gguf"),
        (f"{NAME}:F16", "other.F16.gguf"),
    ],
)
def test_a_tag_stands_for_the_file_of_that_type(hub, files, name, file, monkeypatch):
    for other in ("mmproj-F16", "other.BF16", "other.F16", "model-UD-Q4_K_M", "m-IQ4_K_M"):
        (files / f"{other}.gguf").write_bytes(gguf_vocabulary(others={"general.name": other}))
    hub.publish(files)
    hub.lists_files = True
    path = lacuna("pull", name).stdout.strip()
    assert Path(path).read_bytes() == (files / file).read_bytes()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert lacuna("pull", name).stdout.strip() == path
    lacuna("rm", name)
    assert listed() == []


def test_a_tag_on_a_mirror_and_one_that_is_not_there(hub, files):
    assert Path(lacuna("pull", f"{NAME}:Q4_K_M").stdout.strip()).name == FILE
    assert f"{NAME}/FILE.gguf" in refusal("pull", f"{NAME}:Q4_K")
    hub.lists_files = True
    assert f'"{FILE}"' in refusal("pull", f"{NAME}:Q4_K")


def test_an_expired_token_does_not_bar_a_public_model(hub, files, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "expired")
    hub.refuses_tokens = True
    assert_pulls(files)
    hub.on_each = status(401)
    assert "Token expired" in refusal("pull", f"{NAME}/other.gguf")
