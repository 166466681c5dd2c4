"""Completion, in the real shells."""

import re
import shutil

import pytest
from builds import PLAIN, run
from support.gate import ROOT

ENV = PLAIN | {"PATH": f"{ROOT}/build/bin:/usr/bin:/bin"}
# Each prints what is offered for the line in $1.
BASH = """source <(${1%% *} completions bash); COMP_LINE=$1 COMP_POINT=${#1}
$(complete -p ${1%% *} | cut -d' ' -f5) ${1%% *}; printf '%s\\n' "${COMPREPLY[@]}" """
FISH = "set words (string split ' ' $argv[1]); $words[1] completions fish | source; complete -C $argv[1] | cut -f1"
# zsh completes only at a terminal, so it types into one, and has `compadd` tell what it is given.
ZSH = r"""zmodload zsh/zpty; zpty z zsh -fi
zpty -w z "autoload -U compinit; compinit -uD; source <(${1%% *} completions zsh)"
zpty -w z 'compadd() { local -a a; builtin compadd -O a "$@"; print -l -- $a >> offers; }; comppostfuncs=(exit)'
zpty -wn z "$1"$'\t'; while zpty -r z line; do :; done; cat offers"""


@pytest.fixture(params=["bash", "fish", "zsh"])
def offers(request, tmp_path):
    if not shutil.which(shell := request.param):
        pytest.skip(f"needs {shell}")
    command = {"bash": ["bash", "-c", BASH, "-"], "fish": ["fish", "-Nc", FISH], "zsh": ["zsh", "-fc", ZSH, "-"]}[shell]
    env = ENV | {"HOME": str(tmp_path)}

    def ask(line):
        (tmp_path / "offers").unlink(missing_ok=True)
        return set(run(*command, line, env=env, cwd=tmp_path, timeout=60).split())

    return ask


@pytest.mark.parametrize("program", ["linegate", "linegate-guard"])
def test_every_command_in_the_help_is_offered(offers, program):
    listed = run(program, "--help", env=ENV).lower().partition("subcommands:")[2]
    assert offers(f"{program} ") == set(re.findall(r"^  (\S+)", listed, re.MULTILINE)) >= {"check", "completions"}


def test_inner_commands_options_and_choices_are_offered(offers):
    assert offers("linegate pack b") == {"build"}
    assert offers("linegate-guard init -o filter robot.urdf --s") == {"--srdf"}
    assert offers("linegate-guard completions ") == {"bash", "fish", "zsh"}
