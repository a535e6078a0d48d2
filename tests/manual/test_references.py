"""What the manual and `--help` name is there."""

import re

import pytest
from pages import PAGES
from support import ROOT, TICKWEIR, run


def help_texts(*command):
    """Of a command and of all those under it."""
    text = run(TICKWEIR, "help", *command)
    yield " ".join(["tickweir", *command]), text
    listing = re.search(r"^Commands:\n(.*?)\n\n", text, re.DOTALL | re.MULTILINE)
    for name in re.findall(r"^  (\S+)", listing[1] if listing else "", re.MULTILINE):
        if name != "help":
            yield from help_texts(*command, name)


@pytest.fixture(scope="module")
def helps():
    return dict(help_texts())


def test_help_names_its_command_and_explains_every_option(helps):
    for command, text in helps.items():
        assert f"Usage: {command} " in text.replace("\n", " \n")
        # With each description on its option's line.
        text = re.sub(r"\n {10}(?=\S)", "  ", text)
        for option in re.findall(r"^ +(?:-\w, )?[-<\[].*", text, re.MULTILINE):
            assert re.search(r"\S  +[A-Z]|^ +(- |\[default|\[possible|\[alias)", option), (
                command,
                option,
            )


def test_every_command_is_in_the_manual(helps):
    page = (ROOT / "docs/commands.md").read_text()
    for command in helps:
        assert all(f"`{name}" in page for name in command.split()[1:2]), command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_and_options_in_the_text_exist(helps, page):
    for span in re.findall(r"`(tickweir (?!help)[a-z][^`]*)`", page.read_text()):
        words = span.split()
        command = next(
            name for name in [" ".join(words[:3]), " ".join(words[:2]), span] if name in helps
        )
        for option in re.findall(r"--[a-z-]+", span):
            assert option in helps[command], span


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_paths_into_the_repository_exist(page):
    for path in re.findall(
        r"[` ]((?:bin|deploy|recipes|scripts|src)/[\w./*-]*[\w*])", page.read_text()
    ):
        assert any(ROOT.glob(path)), path
