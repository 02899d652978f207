"""tidy.py BUILD: clang-tidy on a unity build's sources, and on those that it leaves out."""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Job = tuple[Path, list[str]]


def list_jobs(build: Path) -> list[Job]:
    jobs = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        # avx2 takes the same branches.
        if "-DLACUNA_TIER=ssse3" not in words:
            kept = [word for word in words if word.startswith(("-I", "-D", "-std", "-m", "-isys"))]
            jobs.append((build / entry["file"], kept))
    built = {
        (build / name).resolve()
        for file, _ in jobs
        for name in re.findall(r"#include<(.*)>", file.read_text())
    }
    listed = subprocess.check_output(["git", "ls-files", "*.cpp"], text=True).split()
    plain = next(flags for file, flags in jobs if "text-probe" in file.name)
    return jobs + [(file, plain) for name in listed if (file := Path(name).resolve()) not in built]


def main() -> int:
    build = Path(sys.argv[1]).resolve()

    def tidy(job: Job) -> bool:
        command = ["clang-tidy", "--quiet", str(job[0]), "--", *job[1]]
        result = subprocess.run(command, cwd=build, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 0 if all(list(pool.map(tidy, list_jobs(build)))) else 1


if __name__ == "__main__":
    sys.exit(main())
