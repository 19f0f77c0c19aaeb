"""The manual says what the product does."""

import doctest
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from r2monitor.config.load import parse_config
from r2monitor.config.schema import Config, ModelSettings, json_schema
from r2monitor.config.values import Section
from r2monitor.views.families import FAMILIES
from r2monitor.views.rejects import MEANINGS
from tests.support.live import ROOT, free_port, need

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def rows(page, heading=""):
    """The cells of each table row that starts with code, under one heading or all."""
    sections = (ROOT / "docs" / page).read_text().split("\n## ")
    text = "\n".join(section for section in sections if section.startswith(heading))
    return [[cell.strip() for cell in row.split("|")] for row in re.findall(r"^\| (`.*)\|$", text, re.M)]


def names(cell):
    return re.findall(r"`([^`]+)`", cell)


def test_every_metric_is_listed_with_its_labels_and_meaning():
    listed = {names(name)[0]: (labels, text.replace("`", "")) for name, labels, text in rows("metrics.md")}
    assert listed == {name: (", ".join(family.labels), family.help) for name, family in FAMILIES.items()}


def test_every_reason_for_a_rejection_is_explained():
    assert {name for row in rows("sources.md", "Rejected")[1:] for name in names(row[0])} == set(MEANINGS)
    source = "".join(path.read_text() for path in (ROOT / "r2monitor").rglob("*.py"))
    assert set(re.findall(r'"((?:bad|too)_[a-z_]+)",', source)) <= {*MEANINGS, "too_late"}  # Spark's


def keys(section, prefix=""):
    for name, field in section.model_fields.items():
        kinds = [field.annotation, *getattr(field.annotation, "__args__", ())]
        inner = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)]
        if inner and inner[0] is not ModelSettings:
            yield from keys(inner[0], f"{prefix}{name}.")
        else:
            yield prefix + name


@pytest.mark.parametrize(
    ("section", "headings"), [(Config, ["Top level", "Fields"]), (ModelSettings, ["Models"])]
)
def test_every_setting_is_listed_with_its_default(section, headings):
    table = [row for heading in headings for row in rows("configuration.md", heading)]
    listed = {name: names(row[1]) for row in table for name in names(row[0])}
    assert set(listed) == set(keys(section))
    for key, default in listed.items():
        settings = yaml.safe_load(default[0]) if default else None
        for step in reversed(key.split(".")):
            settings = {step: settings}
        if default:
            assert section.model_validate(settings).model_dump(warnings=False) == section().model_dump(
                warnings=False
            ), key


def test_every_source_setting_is_listed():
    kinds = [kind["properties"] for kind in json_schema()["$defs"].values() if "type" in kind["properties"]]
    listed = {name for row in rows("configuration.md", "Sources") for name in names(row[0])}
    assert listed == {name for kind in kinds for name in kind}


@pytest.mark.parametrize("page", ["configuration.md", "operations.md", "databases.md", "sources.md"])
def test_the_configs_shown_are_valid(page, monkeypatch):
    monkeypatch.setenv("R2MONITOR_TOKEN", "secret")
    monkeypatch.setenv("DATABASE_URL", "sqlite:///sales.db")
    [shown] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    assert parse_config(shown) != Config()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^a-z0-9 _-]", "", heading).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[2:])


@pytest.mark.slow
def test_the_quick_start_runs(tmp_path):
    need("curl", "curl")
    section = PAGES[0].read_text().partition("## Quick start")[2].partition("\n## ")[0]
    _, daemon, shown, replay, python = re.findall(r"```\w*\n(.*?)```", section, re.S)
    address = f"127.0.0.1:{free_port()}"
    daemon = daemon.replace("localhost:19722", address).replace(" run ", f" run --listen {address} ")
    (tmp_path / "lines.py").write_text(python.replace("localhost:19722", address) + "print(client.counts)")
    done = subprocess.run(
        ["bash", "-ec", f"trap 'kill $!; wait' EXIT\n{daemon}{replay}python lines.py"],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "*"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    assert f"\n{shown}" in done.stdout
    assert "accepted=2," in done.stdout
    assert done.stdout.count("5,400 pairs") >= 2 and (tmp_path / "report.html").exists()


def test_the_examples_in_docstrings_run():
    paths = [path for path in (ROOT / "r2monitor").rglob("*.py") if ">>> " in path.read_text()]
    modules = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in paths]
    results = [doctest.testmod(importlib.import_module(module)) for module in modules]
    assert results and all(result.attempted and not result.failed for result in results)
