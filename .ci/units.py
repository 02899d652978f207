"""What a Meson build compiles: each unit's sources and flags."""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Unit:
    build: Path
    sources: list[Path]
    flags: list[str]


def read_units(build: Path) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags = [word for word in words if re.match(r"-(I|D|W|std|isys|m(?!fp16))", word)]
        flags += [f"--target={word[:-4]}" for word in words if word.endswith("-g++")]
        file = build / entry["file"]
        names = re.findall(r"#include<(.*)>", file.read_text()) or [file]
        if file.suffix == ".cpp" or "-std=c11" in flags:
            units.append(Unit(build, [(build / name).resolve() for name in names], flags))
    return units
