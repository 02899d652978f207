"""Names the skipped and failed tests in JUnit reports, and prints the totals."""

import sys
from collections import Counter, defaultdict
from xml.etree import ElementTree


def main() -> int:
    totals: Counter[str] = Counter()
    skipped = defaultdict(set)
    for path in sys.argv[1:]:
        for case in ElementTree.parse(path).iter("testcase"):
            name = case.get("name", "").split("[")[0].split("/")[0]
            if case.find("failure") is not None or case.find("error") is not None:
                print("FAILED:", case.get("classname"), case.get("name"))
                totals["failed"] += 1
            elif (skip := case.find("skipped")) is not None:
                skipped[skip.get("message", "").strip().split("\n")[-1]].add(name)
                totals["skipped"] += 1
            else:
                totals["passed"] += 1
    for reason, names in skipped.items():
        print(f"Skipped ({reason}): {', '.join(sorted(names))}")
    print(", ".join(f"{totals[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped")))
    return 1 if totals["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
