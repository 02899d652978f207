"""structure.py BUILD [TOOL_PREFIX]: the rules of docs/architecture.md that no compiler checks."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ["formats/", "kernels/", "engine/", "tools/"]
ONLY_IN = {"hwy/": "kernels/", "rapidjson/": "formats/base/json.cpp", "Eigen/": "tools/"}
STRANGERS = [("engine/text/", "engine/model/"), ("engine/model/", "engine/text/")]
PUBLIC_API_ONLY = ("tools/server/", "tools/cli/run.cpp", "tools/cli/chat.cpp")
CRYPTO = r"\t(aes[a-z]+|sha(1|256|512)\w+|sm[34]\w+|eor3|rax1|xar|bcax|pmull2?\tv\d+\.1q)\b"


def output(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def layer_of(path: str) -> int:
    return next((i for i, layer in enumerate(LAYERS) if path.startswith(layer)), -1)


def check_includes() -> Iterator[str]:
    for path in output("git", "ls-files", *LAYERS).split():
        if not path.endswith((".h", ".cpp")):
            continue
        for header in re.findall(r'#include ["<](.*)[">]', Path(path).read_text()):
            if (
                layer_of(header) > layer_of(path)
                or any(header.startswith(a) and not path.startswith(b) for a, b in ONLY_IN.items())
                or any(path.startswith(a) and header.startswith(b) for a, b in STRANGERS)
                or (path.startswith(PUBLIC_API_ONLY) and header.startswith("engine/"))
            ):
                yield f"{path} must not include {header}"


def exported(archive: Path, prefix: str) -> list[tuple[str, str]]:
    listing = output(f"{prefix}nm", "--extern-only", "--defined-only", archive)
    return re.findall(r"^\w+ (\w) (\S+)$", listing, re.MULTILINE)


def check_symbols(build: Path, prefix: str) -> Iterator[str]:
    for archive in build.glob("kernels/liblacuna-*.a"):
        tier = archive.stem.removeprefix("liblacuna-")
        for _, name in exported(archive, prefix):
            if f"6lacuna{len(tier)}{tier}" not in name:
                yield f"the tier {tier} shares {name} with other code"
    for kind, name in exported(build / "engine/liblacuna.a", prefix):
        is_standard = kind in "WVu" and re.search(
            r"St|NKSt|NS[ast]|__gnu|^DW\.ref|^_Z[nd][wl]|^_ZT[IS]P", name
        )
        if "lacuna" not in name and not is_standard:
            yield f"the library's {name} could clash with a host's"


def check_no_crypto(build: Path, prefix: str) -> Iterator[str]:
    code = output(f"{prefix}objdump", "-d", build / "tools/lacuna")
    for match in re.finditer(CRYPTO, code):
        yield f"the Raspberry Pi 4 has no {match[1]}"


if __name__ == "__main__":
    folder, tool_prefix = Path(sys.argv[1]), "".join(sys.argv[2:])
    faults = [*check_includes(), *check_symbols(folder, tool_prefix)]
    if tool_prefix.startswith("aarch64"):
        faults += check_no_crypto(folder, tool_prefix)
    sys.exit("\n".join(faults) or 0)
