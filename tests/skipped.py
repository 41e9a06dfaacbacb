"""Names the tests that Meson or cmocka skipped, from Meson's log: skipped.py testlog.json"""

import json
import re
import sys
from pathlib import Path


def skips(test):
    output = test.get("stdout", "") + test.get("stderr", "")
    if test["result"] == "SKIP":
        yield "".join(re.findall(r"^skipped: (.*)", output, re.MULTILINE)[:1])
    yield from dict.fromkeys(re.findall(r"^\[ +SKIPPED \] (\w+)$", output, re.MULTILINE))


def main(log):
    tests = map(json.loads, Path(log).read_text().splitlines())
    lines = [f"  {test['name']}: {what}" for test in tests for what in skips(test)]
    print("\n".join(["Skipped:", *lines]) if lines else "No C test was skipped.")


if __name__ == "__main__":
    main(sys.argv[1])
