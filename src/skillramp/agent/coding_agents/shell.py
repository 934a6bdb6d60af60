"""Finds the SKILL.md files that a shell command shows to the model. It runs nothing."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

_SHELLS = ("sh", "bash", "zsh", "dash")
_PREFIXES = ("do", "then", "else", "if", "{", "!", "command", "env", "exec", "time", "sudo")
_SEARCHERS = ("grep", "rg")
# Each program that prints a file, and the options with which it prints none of its text.
_READERS = dict.fromkeys(("cat", "head", "tail", "nl", "less", "more", "bat", "tac"), "") | {
    "sed": r"-[a-zA-Z]*i.*|--in-place.*",
    "awk": r"inplace|-iinplace",
    **dict.fromkeys(_SEARCHERS, r"-[a-zA-Z]*[lLcq][a-zA-Z]*|--files.*|--count|--quiet"),
}
_MAX_COMMAND_CHARS = 20_000


def skill_files_read(command: str, folder: str) -> list[Path]:
    """Returns the SKILL.md files that a command printed, if it began or ended in this folder."""
    if not ("SKILL" in command or "*" in command) or len(command) > _MAX_COMMAND_CHARS:
        return []
    try:
        return list(dict.fromkeys(_read_by(command, Path(folder))))
    except (OSError, ValueError, RuntimeError):
        return []


def _read_by(script: str, folder: Path) -> Iterator[Path]:
    variables: dict[str, list[str]] = {"HOME": [str(Path.home())], "PWD": [str(folder)]}
    for written, is_shown in _commands(script):
        words = [each for word in written for each in _substituted(word, variables)]
        while words and (words[0] in _PREFIXES or re.match(r"\w+=", words[0])):
            name, _, value = words.pop(0).partition("=")
            variables[name] = [value]
        program, arguments = (words[0].rpartition("/")[2], words[1:]) if words else ("", [])
        if program in ("cd", "pushd") and arguments:
            # Claude Code gives the folder that the command ended in, from which this leads nowhere.
            folder = moved if (moved := folder / _at_home(arguments[-1])).is_dir() else folder
        elif program == "for" and arguments[1:2] == ["in"]:
            variables[arguments[0]] = arguments[2:]
        elif program in _SHELLS and len(arguments) > 1 and arguments[0].endswith("c"):
            yield from _read_by(arguments[1], folder) if is_shown else ()
        elif program in _READERS and is_shown:
            if _READERS[program] and any(re.fullmatch(_READERS[program], a) for a in arguments):
                continue
            files = [file for each in arguments for file in _skill_files(each, folder)]
            if len(files) == 1 or program not in _SEARCHERS:  # a search of many skills uses none
                yield from files


def _commands(script: str) -> Iterator[tuple[list[str], bool]]:
    """Yields each simple command's words, and whether its output is shown and not redirected."""
    import shlex

    # A here-document is text, however much it looks like commands.
    script = re.sub(r"(?s)<<-? *['\"]?(\w+)['\"]?([^\n]*)\n.*?\n\t*\1(?=\n|$)", r"\2", script)
    script = re.sub(r"(?<!\w)2>>?(?:&1| *[^\s;&|)]+)|\\\n|(?m:^[ \t]*#.*)", " ", script)
    lexer = shlex.shlex(script, posix=True, punctuation_chars=";&|()<>\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words, is_shown = list[str](), True
    for token in (*lexer, ";"):
        if not token or token.strip(";&|()<>\n"):
            words.append(token)
        elif ">" in token:
            is_shown = False
        elif token != "<":
            yield words, is_shown
            words, is_shown = [], True


def _substituted(word: str, variables: dict[str, list[str]]) -> list[str]:
    found = re.search(r"\$\{?(\w+)\}?", word)
    if not (found and found[1] in variables):
        return [word]
    return [word[: found.start()] + each + word[found.end() :] for each in variables[found[1]]]


def _skill_files(word: str, folder: Path) -> list[Path]:
    import glob

    parent, name = os.path.split(_at_home(word))
    if word.startswith("-") or not fnmatchcase("SKILL.md", name):
        return []
    braces = re.fullmatch(r"(.*)\{(.*)\}(.*)", parent)
    choices = [braces[1] + each + braces[3] for each in braces[2].split(",")] if braces else []
    patterns = (str(Path(each, "SKILL.md")) for each in choices or [parent])
    found = (each for pattern in patterns for each in glob.glob(pattern, root_dir=folder))  # noqa: PTH207
    return sorted(Path(os.path.normpath(folder / each)) for each in found)


def _at_home(word: str) -> str:
    return f"{Path.home()}{word[1:]}" if word == "~" or word.startswith("~/") else word
