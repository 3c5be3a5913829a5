"""Prints, as JSON, all that a program may rely on in whichever `dbgplugin` it imports."""

import argparse
import dataclasses
import inspect
import json

import dbgplugin
from dbgplugin.commands.parser import debugger_parser, shell_parser


def commands_of(parser):
    return next((action.choices for action in parser._actions if isinstance(action, argparse._SubParsersAction)), {})


def options_of(parser):
    options = {
        spelling: {"takes a value": action.nargs != 0, "choices": dict.fromkeys(action.choices or (), True)}
        for action in parser._actions
        for spelling in action.option_strings
    }
    return {**options, **{name: options_of(command) for name, command in commands_of(parser).items()}}


def shape_of(thing):
    if isinstance(thing, type) and not dataclasses.is_dataclass(thing):
        return {"bases": dict.fromkeys((base.__name__ for base in thing.__mro__), True)}
    shape = {name: "property" for name, value in vars(thing).items() if isinstance(value, property)}
    for position, parameter in enumerate(inspect.signature(thing).parameters.values()):
        shape[parameter.name] = {
            "position": None if parameter.kind is parameter.KEYWORD_ONLY else position,
            "default": repr(parameter.default),
        }
    named = (one for one in inspect.signature(thing).parameters.values() if one.kind is not one.VAR_POSITIONAL)
    shape["required"] = [one.name for one in named if one.default is one.empty]
    return shape


surface = {
    "shell": {name: options_of(shell_parser([name])) for name in commands_of(shell_parser([]))},
    "debuggers": {name: options_of(debugger_parser(name)) for name in ("jstack-walk", "jwalk")},
    "python": {name: shape_of(getattr(dbgplugin, name)) for name in dbgplugin.__all__},
}
print(json.dumps(surface))
