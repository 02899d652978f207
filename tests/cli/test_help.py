"""The manual, the man page, the completion and --help agree, and the scripts know their systems."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import PROGRAM, ROOT, lacuna

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MAN_PAGE = (ROOT / "tools/install/lacuna.1").read_text().replace("\\-", "-")
FLAG = r"(?<![\w-])--[a-z][a-z0-9-]*[a-z]"


def commands():
    listing = re.split("(?i)subcommands:\n", lacuna("--help").stdout)[1].split("\n\n")[0]
    return re.findall(r"^  ([a-z]+) ", listing, re.MULTILINE)


def flags_of(*command):
    text = lacuna(*command, "--help").stdout
    return set(re.findall(rf"^ +(?:-\w, *)?({FLAG})", text, re.MULTILINE))


def all_flags():
    return flags_of().union(*map(flags_of, commands()))


def completions(*words):
    script = f"""source {ROOT}/tools/install/lacuna.bash
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _lacuna "$1"; echo "${{COMPREPLY[@]}}" """
    return subprocess.check_output(["bash", "-c", script, "-", PROGRAM, *words], text=True).split()


def test_help_has_the_commands_before_the_flags_of_tb_run():
    text = lacuna("--help").stdout
    assert text.index(" serve ") < text.index("--mock")


def test_the_man_page_is_the_programs_own():
    """To renew it: lacuna __man-page >tools/install/lacuna.1"""
    assert (ROOT / "tools/install/lacuna.1").read_text() == lacuna("__man-page").stdout


def test_the_man_page_has_every_command_and_flag_and_no_other():
    section = MAN_PAGE.split(".SH COMMANDS")[1].split(".SH")[0]
    assert re.findall(r"^\.TP\n\\fB(\w+)", section, re.MULTILINE) == commands()
    assert set(re.findall(FLAG, re.sub(r"\\f[BIR]", " ", MAN_PAGE))) == all_flags()


def test_the_completion_has_every_command_and_flag():
    assert completions("") == commands()
    for command in commands():
        assert set(completions(command, "--")) == flags_of(command)
    assert completions("convert", "--dtype", "int") == "int8 int6 int5 int4 int3".split()
    assert completions("run", "--kv-cache", "") == ["auto", "fp16", "int8"]
    assert completions("convert", "--dtype", "=", "b") == ["bf16"]
    assert completions("run", "--kv-cache", "=") == ["auto", "fp16", "int8"]
    assert completions("convert", "--sparsity", "2", ":") == ["4"]
    assert completions("--mock-v") == ["--mock-vocab"]
    assert completions("run", "") == completions("run", "--file", "") == []
    assert "portable" in completions("run", "--isa", "")


def test_the_manual_has_every_command_and_names_no_other_flag():
    table = (ROOT / "docs/commands.md").read_text().split("\n## ")[0]
    assert set(commands()) <= set(re.findall(r"`(\w+)`", table))
    flags = all_flags()
    for page in PAGES:
        prose = re.sub(r"(?s)```.*?```|`(bench/|--config-settings)[^`]*`", "", page.read_text())
        if page.stem != "performance":  # It has those of the benchmarks.
            assert set(re.findall(FLAG, prose)) <= flags, page.name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    text = re.sub(r"(?s)```.*?```", "", page.read_text())
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.is_file(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
            assert anchor in anchors, f"{file}#{anchor}"
    assert page.stem == "README" or f"(docs/{page.name})" in PAGES[0].read_text()


def test_on_a_mac_homebrew_installs_what_is_missing():
    brew = '[ "$1" != list ] || [ "$3" = meson ] || exit 1; [ "$1" != install ] || echo "$@" >asked'
    for name, body in {"uname": "echo Darwin", "brew": brew}.items():
        Path(name).write_text(f"#!/bin/sh\n{body}\n")
        Path(name).chmod(0o755)
    script = f"set -eu; source {ROOT}/tools/scripts/common.sh;"
    script += 'install_missing "${build_packages[@]}"'
    path = f"{Path.cwd()}:{os.environ['PATH']}"
    subprocess.run(["bash", "-c", script], env=os.environ | {"PATH": path}, check=True)
    wanted = re.findall(r"'brew': '(.*?)'", (ROOT / "tools/dependencies/meson.build").read_text())
    wanted = set(wanted) - {"libedit"} | {"ninja", "pkgconf"}
    assert set(Path("asked").read_text().split()) == {"install", "--quiet", *wanted}


def test_missing_libraries_are_named_with_their_packages():
    command = ["meson", "setup", "build", ROOT, "-Dhub=enabled", "-Dserver=disabled"]
    hidden = {"PKG_CONFIG_LIBDIR": "/nonexistent", "PKG_CONFIG_PATH": "", "CMAKE": "/nonexistent"}
    result = subprocess.run(command, env=os.environ | hidden, capture_output=True, text=True)
    (error,) = [line for line in result.stdout.splitlines() if "ERROR" in line]
    assert re.search(r"needs libhwy.*libcurl.* install pkg-config (libhwy-dev|highway) ", error)
    assert "Beast" not in error
