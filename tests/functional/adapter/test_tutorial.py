"""The tutorial on the shared engine. test_packaging.py follows it with its own profile, after a fresh install."""

import pytest

from tests.support.tutorial import follow_tutorial


@pytest.mark.essential
def test_the_tutorial_shows_what_happens(project):
    def write(name, text):
        if name != "profiles.yml":
            project.write(name, text)

    def run(program, *arguments):
        if program == "dbt":
            return project.dbt(*arguments).output
        return "" if arguments[0] == "server" else project.command(*arguments)

    follow_tutorial(write, run)
