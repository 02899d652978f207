"""neon_loops.py BUILD: the inner loops of an aarch64 build's tile kernels, through llvm-mca.

These are estimates from a model of each core, with all data in the first-level cache.
"""

import re
import subprocess
import sys
from pathlib import Path

# LLVM models the Cortex-A76 of the Raspberry Pi 5 as its sibling, the Neoverse N1.
CORES = {"neon": "cortex-a72", "neon_dotprod": "neoverse-n1"}
PREFILL_ROWS = {"neon": 4, "neon_dotprod": 8}
MCA = "llvm-mca-19"
KERNEL = r"sum_(token|run)<.*Unpacker<(\d+)ul>"
TABLE = Path(__file__).resolve().parents[1] / "formats/weights/types.h"
BLOCK_COLUMNS = 32


def inner_loop(body: str) -> list[str]:
    """The shortest loop that multiplies."""
    code = [(int(at, 16), text) for at, text in re.findall(r"^ +(\w+):\t(.*)$", body, re.MULTILINE)]
    loops = []
    for end, text in code:
        if jump := re.match(r"(?:b\.\w+|cbn?z)\t(?:\w+, )?([0-9a-f]+) ", text):
            loops.append([line for at, line in code if int(jump[1], 16) <= at < end])
    return min((loop for loop in loops if re.search("sdot|smull", "".join(loop))), key=len)


def cycles(loop: list[str], core: str) -> float:
    command = [MCA, "-mtriple=aarch64", f"-mcpu={core}", "-iterations=100"]
    report = subprocess.check_output(command, input="\n".join(loop), text=True)
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / 100


def format_names() -> list[str]:
    rows = re.findall(r'{Dtype::\w+, "(\w+)", \d, {(.*?)}', TABLE.read_text())
    return [f"{name} {pattern.replace(', ', ':')}".strip() for name, pattern in rows]


def main(build: Path) -> None:
    formats = format_names()
    print(
        "| Tier, core | Loop | Type | Instructions | Spills | Cycles a weight |\n"
        + "|---" * 6
        + "|"
    )
    for tier, core in CORES.items():
        file = build / f"kernels/liblacuna-{tier}.a"
        command = ["aarch64-linux-gnu-objdump", "-dC", "--no-show-raw-insn", str(file)]
        rows = []
        for body in subprocess.check_output(command, text=True).split("\n\n"):
            match = re.search(KERNEL, body.split("\n")[0])
            if not match:
                continue
            loop = inner_loop(body)
            kind = formats[int(match[2])]
            is_decode = match[1] == "token"
            name, weight_rows = ("decode", 16) if is_decode else ("prefill", PREFILL_ROWS[tier])
            spills = sum(bool(re.match(r"(ld|st)\w+\t[qd]\d.*\[sp", line)) for line in loop)
            cost = cycles(loop, core) / weight_rows / BLOCK_COLUMNS
            rows.append(
                f"| {tier}, {core} | {name} | {kind} | {len(loop)} | {spills} | {cost:.3f} |"
            )
        if len(rows) != 2 * len(formats):
            sys.exit(f"{tier}: expected two loops for each format, found {len(rows)} in all")
        print("\n".join(sorted(rows)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
