"""The manual against the code."""

import re
from dataclasses import fields

import click
import pytest

from dbt.adapters.lakeflow.cli.main import main
from dbt.adapters.lakeflow.credentials import LakeflowCredentials
from scripts import config_reference
from tests.support.paths import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("sample_project/*.md")])


def names_on(page):
    return set(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text()))


def test_the_reference_has_every_command_and_option():
    options = [each for command in main.commands.values() for each in command.params if isinstance(each, click.Option)]
    assert {*main.commands, *(option.opts[0] for option in options)} <= names_on("reference/commands.md")


def test_the_reference_of_the_configs_is_what_their_declarations_give():
    assert config_reference.PAGE.read_text() == config_reference.render(), "Run `make docs`."


def test_every_key_of_a_profile_is_documented():
    assert {field.name for field in fields(LakeflowCredentials)} <= names_on("reference/profiles.md")


def test_the_messages_in_troubleshooting_are_real():
    source = "".join(path.read_text() for path in (ROOT / "dbt").rglob("*.py"))
    messages = re.findall(r'^\| "(.*?)"', (ROOT / "docs/guides/troubleshooting.md").read_text(), re.MULTILINE)
    assert messages
    assert [message for message in messages if message not in source] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
