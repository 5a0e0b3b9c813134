"""Follows the manual as a reader would: each page's commands and snippets, in order, in a folder with the examples.

A code block whose first line is a comment with a file's name, such as `# layers.py`, is appended to that file.
"""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from litesmith.cli.main import build_parser
from support.mlir_files import run_file
from support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CHANGES_THE_SOURCE = ROOT / "docs" / "extending.md"

# These install packages, run this suite, or measure for minutes on models from outside the checkout.
NOT_RUN = re.compile(r"(pip|uv) |(python )?(?P<script>(scripts|benchmarks)/\S+)")
PRELUDE = f'set -e; litesmith() {{ {shlex.quote(sys.executable)} -m litesmith "$@"; }}\n'


def blocks_of(page):
    """The language and the text of each code block."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def commands_of(language, text):
    """Each command, and what the page shows of its output."""
    text = text.replace("\\\n", "")
    if language == "sh":
        return [(line, "") for line in text.splitlines()]
    return re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE)


def run_command(command, shown):
    if unrun := NOT_RUN.match(command):
        assert (ROOT / (unrun["script"] or "")).exists(), command
        return
    done = subprocess.run(["bash", "-c", PRELUDE + command], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    if shown:
        assert without_measurements(done.stdout + done.stderr) == without_measurements(shown), command


def without_measurements(text):
    """Seconds and rounding errors differ from one computer to the next."""
    return re.sub(r"[\d.]+(?= s$)|(?<=largest error )\S+", "N", text, flags=re.MULTILINE)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)], ids=lambda page: page.name)
def test_a_page_runs_as_typed(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("examples", "tests/passes/upstream/tf"):
        shutil.copytree(ROOT / folder, folder)
    if page == CHANGES_THE_SOURCE:
        shutil.copytree(ROOT / "src", "src")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "src"))
    variables = {"__name__": "__main__"}
    for language, text in blocks_of(page):
        if named := re.match(r"(?:#|//) (\S+\.\w+)\n", text):
            with Path(named[1]).open("a", encoding="utf-8") as file:
                file.write(text)
        elif language in ("sh", "console"):
            for command, shown in commands_of(language, text):
                run_command(command, shown)
        elif language == "python":
            exec(compile(text, page.name, "exec"), variables)
        elif language == "mlir":
            (path := tmp_path / "snippet.mlir").write_text(text, "utf-8")
            run_file(path, re.search("RUN: (.*)", text)[1])


def test_the_page_of_options_is_current():
    script = ROOT / "tools" / "write_options_page.py"
    written = subprocess.run([sys.executable, script], capture_output=True, check=True, encoding="utf-8").stdout
    assert (ROOT / "docs" / "options.md").read_text("utf-8") == written, f"run: python {script} > docs/options.md"


def test_every_flag_is_in_the_manual():
    documented = set(re.findall(r"--[\w-]+", " ".join(page.read_text("utf-8") for page in PAGES))) | {"--help"}
    [commands] = build_parser()._subparsers._group_actions
    actions = [action for parser in commands.choices.values() for action in parser._actions]
    shown = [action.option_strings for action in actions if action.option_strings and action.help != argparse.SUPPRESS]
    assert [names for names in shown if names != ["-o"] and documented.isdisjoint(names)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], file
