"""structure.py [BUILD [TOOL_PREFIX]]: the rules of docs/architecture.md that no compiler checks.

Without a build, it checks the sources.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

ENGINE = (
    "runtime cache layers model families tokenizer chat load grammar tasks schedule api compress"
)
# A folder includes only those before it.
LAYERS = [
    "formats/",
    "kernels/",
    "engine/include/",
    *(f"engine/{name}/" for name in ENGINE.split()),
]
LAYERS += ["tools/system/", "tools/hub/", "tools/server/", "tools/cli/"]
# Only these files may come to include such a header, however indirectly.
ONLY_IN = {
    "hwy/": (
        *(
            f"kernels/{name}/"
            for name in ("arm", "attention", "elementwise", "matmul", "unpack", "x86")
        ),
        "kernels/simd",
        "kernels/prefetch.h",
    ),
    "rapidjson/": ("formats/base/json.cpp",),
    "Eigen/": ("engine/compress/",),
    "xsimd/": ("engine/compress/",),
    "tools/": ("tools/",),
}
# And these files must not.
THROUGH_THE_API = (
    "tools/server/",
    "tools/cli/run.cpp",
    "tools/cli/chat.cpp",
    "tools/cli/serve.cpp",
)
NEVER_IN = {
    # Whatever runs a model includes the runtime.
    "engine/runtime/": ("engine/tokenizer/", "engine/chat/", *THROUGH_THE_API),
}
CRYPTO = r"\t(aes[a-z]+|sha(1|256|512)\w+|sm[34]\w+|eor3|rax1|xar|bcax|pmull2?\tv\d+\.1q)\b"


def output(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def layer_of(path: str) -> int:
    return next((i for i, layer in enumerate(LAYERS) if path.startswith(layer)), -1)


def sources(*folders: str) -> list[str]:
    listed = output("git", "ls-files", *folders).split()
    return [path for path in listed if path.endswith((".h", ".cpp"))]


@cache
def direct_includes(path: str) -> list[str]:
    text = Path(path).read_text() if Path(path).is_file() else ""
    names = re.findall(r'#include ["<]([^">]*)[">]', text)
    return [f"engine/include/{name}" if name.startswith("lacuna/") else name for name in names]


def all_includes(path: str) -> dict[str, str]:
    """Each header that a file comes to include, and the file that names it."""
    found: dict[str, str] = {}
    waiting = [path]
    for includer in waiting:
        new = [header for header in direct_includes(includer) if header not in found]
        found |= dict.fromkeys(new, includer)
        waiting += new
    return found


def check_includes() -> Iterator[str]:
    for path in sources("formats/", "kernels/", "engine/", "tools/"):
        for header, includer in all_includes(path).items():
            if (
                layer_of(header) > layer_of(path) >= 0
                or any(header.startswith(a) and not path.startswith(b) for a, b in ONLY_IN.items())
                or any(header.startswith(a) and path.startswith(b) for a, b in NEVER_IN.items())
            ):
                yield f"{path} must not include {header}, which {includer} names"


def check_messages() -> Iterator[str]:
    for path in sources("formats/", "kernels/", "engine/"):
        for flag in re.findall(r'"[^"\n]*(--[a-z][a-z-]+)', Path(path).read_text()):
            yield f"{path} names the program's flag {flag}; see tools/flag_names.h"


def exported(archive: Path, prefix: str) -> list[tuple[str, str]]:
    listing = output(f"{prefix}nm", "--extern-only", "--defined-only", archive)
    return re.findall(r"^\w+ (\w) (\S+)$", listing, re.MULTILINE)


def check_symbols(build: Path, prefix: str) -> Iterator[str]:
    for archive in build.glob("kernels/liblacuna-*.a"):
        tier = archive.stem.removeprefix("liblacuna-")
        for kind, name in exported(archive, prefix):
            # An inline constant is the same in every tier, as an inline function is not.
            is_constant = kind in "uV" and re.match(r"_ZN6lacuna\d+k[A-Z]", name)
            if f"6lacuna{len(tier)}{tier}" not in name and not is_constant:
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
    if len(sys.argv) == 1:
        sys.exit("\n".join([*check_includes(), *check_messages()]) or 0)
    folder, tool_prefix = Path(sys.argv[1]), "".join(sys.argv[2:])
    faults = list(check_symbols(folder, tool_prefix))
    if tool_prefix.startswith("aarch64"):
        faults += check_no_crypto(folder, tool_prefix)
    sys.exit("\n".join(faults) or 0)
