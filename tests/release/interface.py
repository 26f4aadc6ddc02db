"""How the public interface is read, both from a release and from today's code."""

import contextlib
import inspect
import io
import re

from unseen.cli import main


def printed(*arguments):
    """The standard output of a command, which must succeed."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            assert not stop.code, arguments
    return output.getvalue()


def flags_of(command):
    """The flags that --help declares, not those that its sentences mention."""
    declarations = re.findall(r"^  (-\S.*?)(?:  |$)", printed(*command.split(), "--help"), re.M)
    return [flag for line in declarations for flag in re.findall(r"(?<!\S)--?[a-z][\w-]*", line)]


def parameters_of(function):
    """The names that can be given by position, in order; by keyword alone; and that must be."""
    every = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    named = [p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return {
        "positional": [p.name for p in named if p.kind != p.KEYWORD_ONLY],
        "keyword": [p.name for p in named if p.kind == p.KEYWORD_ONLY],
        "required": [p.name for p in named if p.default is p.empty],
    }
