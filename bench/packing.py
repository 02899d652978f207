"""packing.py LACUNA SOURCE WORK: a version-1 fp32 2:4 file against its packed form, in turns."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

ROUNDS = 11


def main(program: str, source: str, work: Path) -> None:
    masked, packed = work / "masked.tbm", work / "packed.tbm"
    if not packed.exists():
        recipe = "--dtype fp32 --sparsity 2:4 --method magnitude --format-version 1".split()
        subprocess.check_call([program, "convert", source, "-o", masked, *recipe])
        subprocess.check_call([program, "convert", masked, "-o", packed])

    def bench(model: Path) -> dict[str, float]:
        command = [program, "bench", str(model), *"-p 0 -n 8 -r 3 --json".split()]
        figures: dict[str, float] = json.loads(subprocess.check_output(command))
        return figures

    rounds = [(bench(masked), bench(packed)) for _ in range(ROUNDS)]
    for model, runs in zip((masked, packed), zip(*rounds, strict=True), strict=True):
        print(
            f"{model.name}: {model.stat().st_size / 1e9:.2f} GB, "
            f"{median(run['decode_tokens_per_s'] for run in runs):.2f} tokens/s, "
            f"{median(run['decode_gb_per_s'] / run['memory_gb_per_s'] for run in runs):.0%} of "
            f"{median(run['memory_gb_per_s'] for run in runs):.1f} GB/s"
        )
    gain = median(b["decode_tokens_per_s"] / a["decode_tokens_per_s"] for a, b in rounds)
    print(f"packing makes decoding {gain:.2f} times as fast")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
