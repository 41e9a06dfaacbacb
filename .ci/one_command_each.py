"""Copies a compilation database, with one command for each file: one_command_each.py FROM TO

The CPU's kernels are compiled once for each instruction set. Here the files take those in turn.
"""

import collections
import json
import sys
from pathlib import Path

source, target = (Path(folder, "compile_commands.json") for folder in sys.argv[1:])
commands = collections.defaultdict(list)
for command in json.loads(source.read_text()):
    commands[command["file"]].append(command)
target.parent.mkdir(exist_ok=True)
target.write_text(json.dumps([each[i % len(each)] for i, each in enumerate(commands.values())]))
