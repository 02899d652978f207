"""neon_loops.py BUILD: the inner loops of an aarch64 build's products, through llvm-mca.

These are estimates from a model of each core, with all data in the first-level cache.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# LLVM models the Cortex-A76 of the Raspberry Pi 5 as its sibling, the Neoverse N1.
CORES = {"neon": "cortex-a72", "neon_dotprod": "neoverse-n1", "neon_i8mm": "neoverse-n2"}
PRODUCTS = {"sdot": 16, "udot": 16, "umull": 8, "umlal": 8, "smull": 8, "smlal": 8, "smmla": 32}
MCA = "llvm-mca-19"
TILE_DECODE = r"(?:sum_token<.*Unpacker<(\d+)ul> >|sum_long_groups<.*Unpacker<(\d+)ul>, 1ul>)"
ROTATED_DECODE = r"sum_for_token<(\d+)ul>"
# The loops of a batch's attention. The floats have one loop for both products.
ATTENTION = {
    r"SegmentReader::score<4ul>": "int8 keys",
    r"SegmentReader::add_values<4ul>": "int8 values",
    r"combine_slab\(": "fp16 keys and values",
}
PANEL = r"PanelWalk<.*?Operands, \S*?(\w*PanelBlock)<(.*)> >::add_groups<"
# The tiers with a dot product have one loop for all types of a shape. These stand for theirs.
SHAPES = {
    "(lacuna::InputForm)0, false": "q8_0",
    "(lacuna::InputForm)1, false": "q4_0",
    "(lacuna::InputForm)1, true": "q4_k",
    "(lacuna::InputForm)2, false": "q6_k",
    "(lacuna::InputForm)2, true": "q2_k",
    "(lacuna::InputForm)3": "int8 2:4",
    "(lacuna::InputForm)4": "int8 2:4 in long groups",
}
JUMP = r"(?:b|b\.\w+|cbn?z)\t(?:\w+, )?([0-9a-f]+) "
WEIGHT_TYPES = Path(__file__).resolve().parents[1] / "formats/weights/types.h"


def inner_loop(body: str) -> list[str]:
    """Of the innermost loops that multiply, the one that does so most."""
    code = [(int(at, 16), text) for at, text in re.findall(r"^ +(\w+):\t(.*)$", body, re.MULTILINE)]
    loops = {}
    for end, text in code:
        if jump := re.match(JUMP, text):
            start = int(jump[1], 16)
            lines = [line for at, line in code if start <= at < end]
            # llvm-mca follows no jump, and cannot read the names of symbols.
            loop = [line.split(" <")[0] for line in lines if not re.match(JUMP, line)]
            if count_products(loop) > 0:
                loops[start, end] = loop
    innermost = [
        loop
        for (start, end), loop in loops.items()
        if sum(start <= first and last <= end for first, last in loops) == 1
    ]
    return max(innermost, key=count_products)


def cycles(loop: list[str], core: str) -> float:
    command = [MCA, "-mtriple=aarch64", f"-mcpu={core}", "-iterations=100"]
    report = subprocess.check_output(command, input="\n".join(loop), text=True)
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / 100


def weight_types() -> list[tuple[str, str]]:
    """Each row of kWeightTypes: its name, and the text of its layouts."""
    return re.findall(r'{Dtype::\w+, "(\w+)", \d+,\s+(.*)},', WEIGHT_TYPES.read_text())


def tile_formats() -> list[str]:
    formats = []
    for name, layouts in weight_types():
        if "Levels" in layouts:
            formats.append(name)
        for pattern in ("2:4", "4:8") if ".sparse" in layouts else ():
            formats.append(f"{name} {pattern}")
            if name == "int8":
                formats.append(f"{name} {pattern} in long groups")
    return formats


def rotated_formats() -> list[str]:
    return [name for name, layouts in reversed(weight_types()) if ".rotated" in layouts]


def count_products(loop: list[str]) -> int:
    """Weights are counted by these, since the compiler may have unrolled the loop."""
    names = [line.split()[0].rstrip("2") for line in loop]
    return sum(PRODUCTS.get(name, 0) for name in names) or 4 * names.count("fmla")


def panel_type(block: str, arguments: str) -> str:
    if block == "RotatedPanelBlock":
        return f"rotated, up to {arguments.rstrip('u')} bits"
    if match := re.search(r"Unpacker<(\d+)ul>", arguments):
        return tile_formats()[int(match[1])]
    return SHAPES[arguments]


def find_loops(code: str) -> Iterator[tuple[str, str, list[str], int]]:
    """The phase, the type, the instructions, and the weights that one pass covers."""
    for body in code.split("\n\n"):
        head = body.split("\n")[0]
        if match := re.search(TILE_DECODE, head):
            phase, kind = "decode", tile_formats()[int(match[1] or match[2])]
        elif match := re.search(ROTATED_DECODE, head):
            phase, kind = "decode", f"rotated {rotated_formats()[int(match[1])]}"
        elif match := re.search(PANEL, head):
            phase, kind = "prefill", panel_type(match[1], match[2])
        elif "::bound_rows(" in head:
            phase, kind = "decode", "the head's sketch"
        elif kinds := [kind for pattern, kind in ATTENTION.items() if re.search(pattern, head)]:
            phase, kind = "attention", kinds[0]
        else:
            continue
        loop = inner_loop(body)
        weights = count_products(loop) * (2 if ":" in kind else 1)
        if phase == "prefill":
            # In Winograd's inner product, two additions of bytes stand for 16 products.
            weights += 8 * sum(bool(re.match(r"add\tv\d+\.16b", line)) for line in loop)
        yield phase, kind, loop, weights


def main(build: Path) -> None:
    print("| Tier, core | Loop | Type | Instructions | Spills | Cycles a weight |")
    print("|---" * 6 + "|")
    for tier, core in CORES.items():
        file = build / f"kernels/liblacuna-{tier}.a"
        command = ["aarch64-linux-gnu-objdump", "-dC", "--no-show-raw-insn", str(file)]
        found = find_loops(subprocess.check_output(command, text=True))
        # A type's loop for long prompts is its widest.
        loops = sorted({one[:2]: one for one in sorted(found, key=lambda one: one[3])}.values())
        if len(loops) <= len(tile_formats()) + len(rotated_formats()) + len(SHAPES):
            sys.exit(f"{tier}: expected loops for each format, found {len(loops)} in all")
        for phase, kind, loop, weights in loops:
            spills = sum(bool(re.match(r"(ld|st)\w+\t[qd]\d.*\[sp", line)) for line in loop)
            cost = cycles(loop, core) / weights
            print(f"| {tier}, {core} | {phase} | {kind} | {len(loop)} | {spills} | {cost:.3f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
