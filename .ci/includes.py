"""includes.py BUILD: parses alone each source that stdin lists, or that includes a listed header.

In a unity build, a source that lacks an include gets it from the sources before it.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from structure import all_includes
from units import Unit, read_units


def parses(source: Path, unit: Unit) -> bool:
    command = ["c++", "-fsyntax-only", *unit.flags, str(source)]
    return subprocess.run(command, cwd=unit.build, check=False).returncode == 0


def main() -> int:
    listed = set(sys.stdin.read().split())
    chosen: dict[Path, Unit] = {}
    for unit in read_units(Path(sys.argv[1]).resolve()):
        # The build itself has parsed the first one alone.
        for source in unit.sources[1:]:
            name = os.path.relpath(source, Path.cwd().resolve())
            if listed & {name, *all_includes(name)}:
                chosen[source] = unit
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 0 if all(list(pool.map(parses, chosen, chosen.values()))) else 1


if __name__ == "__main__":
    sys.exit(main())
