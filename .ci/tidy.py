"""tidy.py BUILD [FILE...]: clang-tidy on each source, once, and the kernels for two tiers."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def flags_by_file(build: Path) -> list[tuple[Path, list[str]]]:
    jobs = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        if "-DLACUNA_TIER=ssse3" not in words:
            kept = [word for word in words if word.startswith(("-I", "-D", "-std", "-m", "-isys"))]
            jobs.append(((build / entry["file"]).resolve(), kept))
    # Those that this build leaves out take the flags of one that it has.
    plain = next(flags for file, flags in jobs if file.name == "error.cpp")
    listed = subprocess.check_output(["git", "ls-files", "*.cpp"], text=True).split()
    built = {file for file, _ in jobs}
    return jobs + [(file, plain) for name in listed if (file := Path(name).resolve()) not in built]


def main() -> int:
    build = Path(sys.argv[1])
    chosen = {Path(name).resolve() for name in sys.argv[2:]}

    def tidy(job: tuple[Path, list[str]]) -> bool:
        command = ["clang-tidy", "--quiet", str(job[0]), "--", *job[1]]
        result = subprocess.run(command, cwd=build, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    jobs = [job for job in flags_by_file(build) if not chosen or job[0] in chosen]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 0 if all(list(pool.map(tidy, jobs))) else 1


if __name__ == "__main__":
    sys.exit(main())
