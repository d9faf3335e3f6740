"""A wheel holds the whole package, declares what it imports, and runs outside the checkout."""

import ast
import os
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution, packages_distributions
from pathlib import Path

import pytest
from helpers import ROOT, save, tiny
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

INSTALLED_AS = {"interface": "logitbook"} | {
    name: f"logitbook/{name}" for name in ("store", "extract", "analysis", "reports")
}
UNDECLARED = {"logitbook", "triton"}  # PyTorch brings its own Triton, where there is one.


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *arguments, "--quiet", "--no-deps", "--no-index"], check=True)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, since a build leaves files behind and reuses them."""
    copy = tmp_path_factory.mktemp("source")
    for folder in INSTALLED_AS:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source):
    pip("wheel", source, "--no-build-isolation", "--wheel-dir", source / "dist")
    return next((source / "dist").glob("*.whl"))


def test_it_holds_every_file(source, wheel):
    expected = {
        f"{package}/{file.relative_to(source / folder).as_posix()}"
        for folder, package in INSTALLED_AS.items()
        for file in (source / folder).rglob("*")
        if file.is_file()
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


def imports(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from [node.module] if isinstance(node, ast.ImportFrom) else (alias.name for alias in node.names)


def test_every_import_is_declared(source, wheel):
    [metadata] = (path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info"))
    requirements = map(Requirement, PathDistribution(metadata).requires)
    declared = {canonicalize_name(one.name) for one in requirements if '"dev"' not in str(one.marker)}
    imported = {
        name.partition(".")[0]
        for folder in INSTALLED_AS
        for file in (source / folder).rglob("*.py")
        for name in imports(file)
    }
    providers = packages_distributions()
    for name in imported - sys.stdlib_module_names - UNDECLARED:
        assert declared & set(map(canonicalize_name, providers.get(name, [name]))), name


def test_its_command_runs_the_demo(wheel, tmp_path):
    site = tmp_path / "site"
    pip("install", wheel, "--target", site, "--no-compile")
    model = save(tiny(max_position_embeddings=512), tmp_path / "tiny")
    program = shutil.which("logitbook", path=os.pathsep.join(map(str, site.iterdir())))
    # The checkout is installed too, and PYTHONPATH comes before it.
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([program, "demo", "--model", model, "--limit", "3"], env=environment, check=True)
    where = subprocess.check_output(
        [sys.executable, "-c", "import logitbook; print(logitbook.__file__)"], env=environment, text=True
    )
    assert Path(where.strip()).parent == site / "logitbook"
    assert "MetaInstruct" in Path("report/run-demo.html").read_text(encoding="utf-8")
