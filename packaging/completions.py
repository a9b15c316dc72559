"""usage: completions.py GPUMEM FOLDER

Writes the completions for bash, zsh and fish. They are read off the program, so they cannot drift from it.
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

OPTION = re.compile(r"(?:-(\w), )?--([a-z][a-z-]*)(?:=([^\s,]+(?:,\.\.\.)?))?")
FILE_VALUES = re.compile(r"FILE|TRACE|PROGRAM")


class Option(NamedTuple):
    name: str
    letter: str
    value: str  # as the help names it; empty for a flag
    summary: str
    choices: list[str]

    def takes_files(self) -> bool:
        return bool(FILE_VALUES.search(self.value))


class Verb(NamedTuple):
    name: str
    summary: str
    options: list[Option]
    takes_command: bool


def run(*command: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command, capture_output=True, text=True, check=False)


def choices_of(program: str, verb: str, option: str) -> list[str]:
    """The words that the option lists when it refuses a wrong one, as in "the formats are text and json"."""
    listed = re.search(r"; the .* are (.*)", run(program, verb, f"--{option}=?", "--help").stderr)
    return [word for word in re.split(r", | and ", listed[1]) if re.fullmatch(r"[a-z-]+", word)] if listed else []


def read_verb(program: str, name: str, summary: str) -> Verb:
    text = run(program, name, "--help").stdout
    options: dict[str, Option] = {}
    for names, about in re.findall(r"^  (-.*?)(?:  +|\n {4,})(.*)", text, re.M):
        for letter, option, value in OPTION.findall(names):
            choices = choices_of(program, name, option) if value else []
            short = re.sub(r" \(.*?\)|[;:] .*", "", about)
            options.setdefault(option, Option(option, letter, value, option if "  " in short else short, choices))
    options["help"] = Option("help", "h", "", "list the options", [])
    return Verb(name, summary, list(options.values()), "COMMAND..." in text)


def read_verbs(program: str) -> list[Verb]:
    listed = re.findall(r"^  ([a-z]+) +(.*)", run(program, "--help").stdout, re.M)
    return [read_verb(program, name, summary) for name, summary in listed]


def quote(text: str) -> str:
    """For zsh and fish alike."""
    return "'" + text.replace("\\", "").replace("'", "'\\''") + "'"


BASH = """\
_gpumem() {
    local word=${COMP_WORDS[COMP_CWORD]} verb=${COMP_WORDS[1]} at=$((COMP_CWORD - 1)) words= i
    COMPREPLY=()
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- && " @commands " == *" $verb "* ]] || continue
        if declare -F _command_offset >/dev/null; then
            _command_offset $((i + 1))
        elif ((i == at)); then
            mapfile -t COMPREPLY < <(compgen -c -- "$word")
        fi
        return
    done
    # Bash splits --option=value into three words.
    if [[ $word == = ]]; then
        word=
    elif [[ ${COMP_WORDS[at]} == = ]]; then
        at=$((at - 1))
    fi
    case "$COMP_CWORD $verb ${COMP_WORDS[at]} $word" in
    "1 "* | "2 help "*) words="@verbs" ;;
@cases
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
    [[ ${#COMPREPLY[@]} != 1 || $COMPREPLY != *= ]] || compopt -o nospace 2>/dev/null
    return 0
}
complete -o default -F _gpumem gpumem
"""


def bash(verbs: list[Verb]) -> str:
    cases = []
    for verb in verbs:
        for option in verb.options:
            if option.choices:
                cases.append(f'    *" {verb.name} --{option.name} "*) words="{" ".join(option.choices)}" ;;')
        names = " ".join(f"--{option.name}{'=' * bool(option.value)}" for option in verb.options)
        cases.append(f'    *" {verb.name} "*" -"*) words="{names}" ;;')
    return (
        BASH.replace("@verbs", " ".join([*(verb.name for verb in verbs), "--help", "--version"]))
        .replace("@commands", " ".join(verb.name for verb in verbs if verb.takes_command))
        .replace("@cases", "\n".join(cases))
    )


def zsh(verbs: list[Verb]) -> str:
    lines = [
        "#compdef gpumem",
        "if ((CURRENT == 2)); then",
        f"    local -a verbs=({' '.join(quote(f'{verb.name}:{verb.summary}') for verb in verbs)})",
        "    _describe verb verbs",
        "    return",
        "fi",
        "shift words",
        "((CURRENT--))",
        "case $words[1] in",
    ]
    for verb in verbs:
        specifications = []
        for option in verb.options:
            action = f"({' '.join(option.choices)})" if option.choices else "_files" if option.takes_files() else " "
            about = f"[{re.sub(r'[][]', '', option.summary)}]" + (f":{option.name}:{action}" if option.value else "")
            specifications.append(f"--{option.name}{'=' * bool(option.value)}{about}")
            if option.letter:
                specifications.append(f"-{option.letter}{'+' * bool(option.value)}{about}")
        specifications.append("(-)*::command:_normal" if verb.takes_command else "*:file:_files")
        lines.append(f"{verb.name}) _arguments -S {' '.join(map(quote, specifications))} ;;")
    return "\n".join([*lines, "esac\n"])


def fish(verbs: list[Verb]) -> str:
    lines = []
    for verb in verbs:
        lines.append(f"-n __fish_use_subcommand -f -a {verb.name} -d {quote(verb.summary)}")
        for option in verb.options:
            line = f"-n 'contains -- {verb.name} (commandline -opc)[2]' -l {option.name}"
            line += f" -s {option.letter}" if option.letter else ""
            line += (" -r -F" if option.takes_files() else " -x") if option.value else ""
            line += f" -a {quote(' '.join(option.choices))}" if option.choices else ""
            lines.append(f"{line} -d {quote(option.summary)}")
    return "".join(f"complete -c gpumem {line}\n" for line in lines)


def main(program: str, folder: str) -> None:
    verbs = read_verbs(program)
    if not verbs:
        sys.exit(f"{program} does not run: {run(program, '--help').stderr}")
    Path(folder).mkdir(exist_ok=True)
    for name, write in (("gpumem", bash), ("_gpumem", zsh), ("gpumem.fish", fish)):
        Path(folder, name).write_text(write(verbs))


if __name__ == "__main__":
    main(*sys.argv[1:])
