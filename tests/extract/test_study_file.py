"""Paths in a study file."""

from pathlib import Path

from logitbook.extract.study_file import find_study


def test_files_and_model_folders_are_beside_the_study_file():
    Path("lab/t5").mkdir(parents=True)
    paths = {"train": "a.csv", "demonstrations": "b.csv", "models": "trained", "reasoner": "t5"}
    lines = [f'{name} = "{value}"' for name, value in {"study": "pinto", "rationalizer": "org/model", **paths}.items()]
    Path("lab/a.toml").write_text("\n".join(lines))
    beside = {name: Path("lab", value) for name, value in paths.items()}
    assert find_study("lab/a.toml").settings == beside | {"rationalizer": "org/model"}


def test_a_kind_of_demonstrations_is_no_file():
    Path("a.toml").write_text('study = "task-learning"\ndemonstrations = "shared"')
    assert find_study("a.toml").settings == {"demonstrations": "shared"}
