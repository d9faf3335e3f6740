"""Write the package, its tests and its benchmarks into a folder, in syntax that Python 3.12 reads.

GPU images often bring an older Python with their PyTorch build. There, put the folder on PYTHONPATH.
"""

import argparse
import ast
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def backport(source):
    module = ast.parse(source)
    module.body.insert(ast.get_docstring(module) is not None, ast.parse("from __future__ import annotations").body[0])
    older = ast.unparse(module)
    ast.parse(older, feature_version=(3, 12))
    return older


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    install = ["install", "--quiet", "--no-deps", "--no-compile", "--upgrade", "--target", folder, ROOT]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    shutil.copy(ROOT / "pyproject.toml", folder)
    for name in ("tests", "benchmarks", "examples"):
        shutil.copytree(ROOT / name, folder / name, dirs_exist_ok=True)
    for name in ("logitbook", "tests", "benchmarks"):
        for file in (folder / name).rglob("*.py"):
            file.write_text(backport(file.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
