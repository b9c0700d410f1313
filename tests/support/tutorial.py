"""The tutorial's files and commands, in the order of the page."""

import re
import shlex

from tests.support.paths import ROOT

PAGE = ROOT / "docs/tutorial.md"
_BLOCK = re.compile(r"^(?:`(\S+)`:\n\n)?```\w+\n(.*?)^```", re.MULTILINE | re.DOTALL)


def follow_tutorial(write, run):
    """`run` takes a command's words and gives its output, which must hold the lines that the page shows."""
    checked = 0
    for file, text in _BLOCK.findall(PAGE.read_text()):
        if file:
            write(file, text)
            continue
        for step in text.split("$ ")[1:]:
            command, *lines = step.splitlines()
            output = run(*shlex.split(command))
            for line in lines:
                assert line in output, f"{command}\n{output}"
            checked += len(lines)
    assert checked
