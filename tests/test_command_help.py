"""The `ndrs` command explains each of its options."""

import argparse
import re
import shlex

import pytest
from ndrs._cli import _parser

[SUBPARSERS] = [
    action for action in _parser()._actions if isinstance(action, argparse._SubParsersAction)
]
COMMANDS = SUBPARSERS.choices


@pytest.mark.parametrize("name", COMMANDS)
def test_each_argument_is_explained(name):
    assert COMMANDS[name].description
    for action in COMMANDS[name]._actions:
        assert action.help, action.dest
        if action.option_strings and action.dest != "help":
            assert "(default: " in action.help, action.dest
        for choice in action.choices or []:
            assert re.search(rf"\b{choice}\b", action.help), choice


@pytest.mark.parametrize("name", ["inspect", "convert", "run"])
def test_the_examples_in_the_help_parse(name, command):
    examples = re.findall(r"^ +ndrs (.*)$", command(name, "--help"), re.MULTILINE)
    assert examples
    for example in examples:
        assert _parser().parse_args(shlex.split(example)).command == name
