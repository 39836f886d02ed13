"""The docs' code runs, and their references match the product."""

import doctest
import importlib
import re
import shutil
from pathlib import Path

import pytest

import gaussmix
from gaussmix import cli, limits

ROOT = Path(__file__).parent.parent
CODE = re.compile(r"^```python\n(.*?)^```", re.M | re.S)
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if CODE.search(p.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {"__name__": "docs"}
    exec(compile("\n".join(CODE.findall(page.read_text("utf-8"))), page.name, "exec"), names)
    assert any(
        getattr(value, "__module__", getattr(value, "__name__", "")).startswith("gaussmix")
        for value in names.values()
    )


@pytest.mark.parametrize("home", sorted(set(gaussmix._HOMES.values())))
def test_docstring_examples(home):
    module = importlib.import_module(f"gaussmix.{home}")
    assert doctest.testmod(module, optionflags=doctest.NORMALIZE_WHITESPACE).failed == 0


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.M)
    assert set(gaussmix._HOMES) <= set(listed)


def command_reference():
    """Each command's options from its help. One that an earlier command has is only named."""
    page = (ROOT / "docs/commands.md").read_text("utf-8").partition("## gaussmix fit")[0]
    help_text, seen = re.sub(r"\n {4,}(?=\S)", " ", cli._app().generate_docs()), set()
    for section in re.split(r"^(?=## gaussmix )", help_text, flags=re.M)[1:]:
        lines = re.findall(r"^\* `.*", section.replace(" *[default: False]*", ""), re.M)
        own = [re.sub(r" (STR|INT|FLOAT|PATH|CHOICE)(\.\.\.)?`", "`", line) for line in lines]
        again = [re.search(r"`([\w-]+)", line)[1] for line in own if line in seen]
        page += section.partition("\n")[0] + "\n\n"
        page += "".join(f"{line}\n" for line in own if line not in seen) + "\n"
        page += f"As above: `{'`, `'.join(again)}`.\n\n" * bool(again)
        seen.update(own)
    return page.rstrip() + "\n"


def test_the_command_reference_is_the_commands_help():
    """To renew the page: python tests/test_docs.py"""
    assert (ROOT / "docs/commands.md").read_text("utf-8") == command_reference()


def test_every_limit_is_stated():
    page = (ROOT / "docs/limits.md").read_text("utf-8")
    for name, value in vars(limits).items():
        assert not name.isupper() or f"| {value:,} | `{name}` |" in page


if __name__ == "__main__":
    (ROOT / "docs/commands.md").write_text(command_reference(), "utf-8")
