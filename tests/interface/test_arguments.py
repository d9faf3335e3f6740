"""What the command line makes of escapes and of repeated options."""

import json
from pathlib import Path

import pytest


@pytest.fixture
def settings_of(cli, folder):
    def run(*options):
        Path("prompts.txt").write_text("Otters")
        assert cli("generate", "prompts.txt", "--model", folder, "--max-new-tokens", "1", *options).status == 0
        [row] = cli("sql", "SELECT settings::VARCHAR AS settings FROM runs", "--format", "json").rows
        return json.loads(row["settings"])

    return run


def test_repeated_and_listed_options_add_up(settings_of):
    stops = "--stop", "\\n", "--set", 'stop=["a", "b\\n"]', "--set", 'stop=["'
    settings = settings_of(*stops, "--decoders", "greedy", "--decoders", "nucleus")
    assert (settings["stop"], settings["decoders"]) == (["a", "b\n", '["', "\n"], "greedy,nucleus")


def test_a_doubled_backslash_keeps_latex(settings_of):
    assert settings_of("--set", r"prompt={text}\n2 \\times 3 \\ \pi")["prompt"] == "{text}\n" + r"2 \times 3 \\ \pi"
