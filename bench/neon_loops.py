"""neon_loops.py BUILD: the inner loops of an aarch64 build's tile kernels, through llvm-mca.

These are estimates from a model of each core, with all data in the first-level cache.
"""

import re
import subprocess
import sys
from pathlib import Path

# LLVM models the Cortex-A76 of the Raspberry Pi 5 as its sibling, the Neoverse N1.
CORES = {"neon": "cortex-a72", "neon_dotprod": "neoverse-n1"}
PREFILL_VECTORS = {"neon": 1, "neon_dotprod": 2}
MCA = "llvm-mca-19"
KERNEL = r"multiply_(one_token|run)<.*TileFormat<\(lacuna::Dtype\)(\d), (\d)u>(?:, (\d)ul)? ?>\("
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


def main(build: Path) -> None:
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
            if not match or (match[4] and int(match[4]) != PREFILL_VECTORS[tier]):
                continue
            loop = inner_loop(body)
            kind = {"4": "int8", "5": "int4"}[match[2]] + {"0": "", "4": " 2:4", "8": " 4:8"}[
                match[3]
            ]
            name, weight_rows = (
                ("decode", 16) if match[1] == "one_token" else ("prefill", 4 * int(match[4]))
            )
            spills = sum(bool(re.match(r"(ld|st)\w+\t[qd]\d.*\[sp", line)) for line in loop)
            cost = cycles(loop, core) / weight_rows / BLOCK_COLUMNS
            rows.append(
                f"| {tier}, {core} | {name} | {kind} | {len(loop)} | {spills} | {cost:.3f} |"
            )
        print("\n".join(sorted(rows)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
