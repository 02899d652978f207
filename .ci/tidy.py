"""tidy.py BUILD [CROSS_BUILD...]: clang-tidy on the files that stdin lists.

A unity build includes its sources, and several checks look only at the main file. So the sources
of each unit are joined into one real file, and findings are traced back to them.
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from structure import all_includes
from units import Unit, read_units


def system_flags(file: Path) -> list[str]:
    """For the file of another system: its target and its headers."""
    if file.stem.endswith("windows"):
        library = next(Path("/usr/lib/gcc/x86_64-w64-mingw32").glob("*-posix/include/c++"))
        folders = [library, library / "x86_64-w64-mingw32"]
        flags = ["--target=x86_64-w64-mingw32", "-D_WIN32_WINNT=0x0A00", "-DNOMINMAX"]
    elif file.stem.endswith("macos"):
        zig = next(Path("build-zig").resolve().glob("lib/*/site-packages/ziglang/lib"))
        folders = [Path("/usr/lib/llvm-14/include/c++/v1")]
        flags = ["--target=arm64-apple-macos13.3", "-nostdlibinc"]
        flags.append(f"-idirafter{zig}/libc/include/any-macos-any")
    else:
        return []
    return flags + [f"-isystem{folder}" for folder in folders]


def native_units(build: Path) -> list[Unit]:
    # avx2 takes the same branches as ssse3.
    units = [unit for unit in read_units(build) if "-DLACUNA_TIER=ssse3" not in unit.flags]
    built = {source for unit in units for source in unit.sources}
    plain = next(unit.flags for unit in units if unit.sources[0].name == "text_probe.cpp")
    listed = subprocess.check_output(["git", "ls-files", "*.cpp"], text=True).split()
    left_out = [file for name in listed if (file := Path(name).resolve()) not in built]
    return units + [Unit(build, [file], plain) for file in left_out]


def cross_units(build: Path) -> list[Unit]:
    """The tiers, and whatever else has lines for ARM alone."""
    units = read_units(build)
    for unit in units:
        if not any(flag.startswith("-DLACUNA_TIER") for flag in unit.flags):
            unit.sources = [s for s in unit.sources if re.search("__a(rm|arch64)__", s.read_text())]
    return [unit for unit in units if unit.sources]


def choose_sources(units: list[Unit], changed: set[str]) -> None:
    """A header is seen through one source that includes it, and a kernel's through each tier."""
    if ".clang-tidy" in changed:
        return
    name = partial(os.path.relpath, start=Path.cwd().resolve())
    chosen = {name(source) for unit in units for source in unit.sources} & changed
    unseen = changed - {header for source in chosen for header in all_includes(source)}
    for unit in units:
        is_tier = any(flag.startswith("-DLACUNA_TIER") for flag in unit.flags)
        if is_tier and any(path.startswith("kernels/") for path in changed):
            continue
        for source in map(name, unit.sources):
            if headers := unseen & all_includes(source).keys():
                chosen.add(source)
                unseen -= headers
        unit.sources = [source for source in unit.sources if name(source) in chosen]


def join(sources: list[Path], joined: Path) -> list[str]:
    """Returns where each line came from. An include that an earlier source has is left blank."""
    lines, origins = [], []
    included: set[str] = set()
    for source in sources:
        earlier, depth = set(included), 0
        for number, line in enumerate(source.read_text().splitlines(), 1):
            depth += line.startswith("#if") - line.startswith("#endif")
            if line.startswith("#include") and depth == 0:
                included.add(line)
            lines.append("" if line in earlier else line)
            origins.append(f"{source}:{number}")
    joined.write_text("\n".join(lines) + "\n")
    return origins


def tidy(number: int, unit: Unit) -> bool:
    joined = unit.build / f"joined-{number}{unit.sources[0].suffix}"
    origins = join(unit.sources, joined)
    command = ["clang-tidy", "--quiet", f"--config-file={Path('.clang-tidy').resolve()}"]
    command += [str(joined), "--", *unit.flags, *system_flags(unit.sources[0])]
    command.append("-Wno-unknown-warning-option")
    result = subprocess.run(command, cwd=unit.build, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        place = re.escape(str(joined)) + r":(\d+)"
        report = result.stdout or result.stderr
        print(re.sub(place, lambda match: origins[int(match[1]) - 1], report), flush=True)
    return result.returncode == 0


def main() -> int:
    native, *others = (Path(name).resolve() for name in sys.argv[1:])
    units = native_units(native) + [unit for build in others for unit in cross_units(build)]
    choose_sources(units, set(sys.stdin.read().split()))
    units = [unit for unit in units if unit.sources]
    # The longest first, so that the threads end together.
    units.sort(key=lambda unit: -len(unit.sources))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 0 if all(list(pool.map(tidy, range(len(units)), units))) else 1


if __name__ == "__main__":
    sys.exit(main())
