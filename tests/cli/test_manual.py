"""--help, the man pages and the shells' completions agree with the options that the program parses."""

import functools
import os
import pty
import re
import select
import shutil
import subprocess
import unittest

from support import BUILD, GPUMEM, ROOT, Case, main

COMPLETIONS = BUILD / "completions"
DOCUMENTS = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


@functools.cache
def printed(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def verbs():
    return re.findall(r"^  ([a-z]+) ", printed(GPUMEM, "--help"), re.M)


def parsed(verb):
    """Each option as (name, letter, whether it has a value), but for --help."""
    rows = map(str.split, printed(BUILD / "tests" / "list_options", verb).splitlines())
    return {(name, letter.strip("-"), value == "1") for name, letter, value in rows if name != "help"}


def described(headings):
    found = re.findall(r"(?:(?<![\w-])-(\w)(?: [A-Z]+)?, )?--([a-z][a-z-]*)(\[?=)?", "\n".join(headings))
    return {(name, letter, bool(value)) for letter, name, value in found if name != "help"}


def page(name):
    """A man page's source, less its markup."""
    return re.sub(r"(?<!\\)[*_]|\\", "", (ROOT / "man" / f"{name}.1.scd").read_text())


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def names(verb):
    return {f"--{name}" for name, _, _ in parsed(verb)} | {"--help"}


class Manual(Case):
    def test_each_verb_has_a_page_and_each_page_a_verb(self):
        sources = "".join(path.read_text() for path in (ROOT / "cmd").glob("*.c"))
        self.assertCountEqual(verbs(), re.findall(r"^const struct verb (\w+)_verb =", sources, re.M))
        pages = [path.name.removesuffix(".1.scd") for path in (ROOT / "man").glob("gpumem-*.1.scd")]
        self.assertCountEqual(pages, [f"gpumem-{verb}" for verb in verbs()])
        self.assertCountEqual(pages, set(re.findall(r"(gpumem-[a-z]+)\(1\)", page("gpumem"))))

    def test_help_lists_just_the_options(self):
        for verb in verbs():
            with self.subTest(verb):
                headings = re.findall(r"^  (-.*?)(?:  |$)", printed(GPUMEM, verb, "--help"), re.M)
                self.assertEqual(described(headings), parsed(verb))

    def test_man_pages_list_just_the_options(self):
        for verb in verbs():
            with self.subTest(verb):
                self.assertEqual(described(re.findall(r"^(-.*)\n\t", page(f"gpumem-{verb}"), re.M)), parsed(verb))

    def test_commands_in_the_documents_use_real_options(self):
        texts = {path.name: path.read_text() for path in DOCUMENTS}
        texts |= {verb: page(f"gpumem-{verb}") + printed(GPUMEM, verb, "--help") for verb in verbs()}
        for name, text in texts.items():
            for verb, rest in re.findall(rf"gpumem ({'|'.join(verbs())})( [^`'\n]*)", text):
                with self.subTest(f"{name}: gpumem {verb}{rest}"):
                    own = re.split(r" -- | gpumem |[;,.] |  ", rest)[0]
                    self.assertLessEqual(set(re.findall(r"--[a-z][a-z-]*", own)), names(verb))

    def test_links_lead_somewhere(self):
        for path in DOCUMENTS:
            for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
                with self.subTest(f"{path.name}: {file}#{anchor}"):
                    target = path.parent / file if file else path
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))

    def test_the_testing_page_has_each_target_and_variable(self):
        sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("*.py"))
        variables = re.findall(r'environ(?:\.get\(|\[)"(GPUMEM\w*)', sources)
        targets = re.search(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text(), re.M)[1].split()
        wanted = {*variables, *(f"make {target}" for target in targets if target not in ("all", "configure"))}
        self.assertLessEqual(wanted, set(re.findall(r"`(.*?)`", (ROOT / "docs/testing.md").read_text())))

    def test_the_readme_leads_to_each_page(self):
        linked = re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text())
        self.assertEqual(set(linked), {path.name for path in DOCUMENTS[1:]})


class Completion:
    """What each shell offers, by its `offers(line)`."""

    def test_verbs(self):
        self.assertEqual({word for word in self.offers("gpumem ") if word[0] != "-"}, set(verbs()))

    def test_options(self):
        for verb in verbs():
            with self.subTest(verb):
                self.assertEqual({word.rstrip("=") for word in self.offers(f"gpumem {verb} --")}, names(verb))

    def test_values(self):
        for line, values in (
            ("gpumem replay --format=", {"text", "json"}),
            ("gpumem replay trace.db --device ", {"auto", "sim", "cuda"}),
        ):
            with self.subTest(line):
                self.assertEqual({word.rpartition("=")[2] for word in self.offers(line)}, values)


class Bash(Completion, Case):
    def offers(self, line):
        words = " ".join(f"'{word}'" for word in re.sub(r"=$", " =", line).split(" "))
        script = f"COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _gpumem; echo ${{COMPREPLY[@]}}"
        return self.run_program("bash", "-c", f". {COMPLETIONS}/gpumem; {script}").stdout.split()

    def test_a_recorded_command_has_its_own_words(self):
        self.assertIn("printf", self.offers("gpumem record -- print"))
        self.assertEqual(self.offers("gpumem record -- python --"), [])


@unittest.skipUnless(shutil.which("fish"), "needs fish")
class Fish(Completion, Case):
    def offers(self, line):
        script = f"source {COMPLETIONS}/gpumem.fish; complete -C '{line}'"
        done = self.run_program("fish", "--no-config", "-c", script, env={"HOME": str(self.folder)})
        self.assertEqual(done.stderr, "")
        return {offer.split("\t")[0] for offer in done.stdout.splitlines()}


@unittest.skipUnless(shutil.which("zsh"), "needs zsh")
class Zsh(Completion, Case):
    # Zsh completes only at a terminal. This prints what would be offered, and leaves.
    SETUP = f"""
        fpath=({COMPLETIONS} $fpath); autoload -U compinit; compinit -u -D
        compadd() {{
            local -a found
            (( ${{@[(I)-[ODA]]}} )) || {{ builtin compadd -O found "$@"; print -l -- $found >>offers }}
            builtin compadd "$@"
        }}
        offer() {{ zle complete-word; exit }}; zle -N offer; bindkey '^I' offer
    """

    def offers(self, line):
        (self.folder / ".zshrc").write_text(self.SETUP)
        (self.folder / "offers").write_text("")
        terminal, inner = pty.openpty()
        self.addCleanup(os.close, terminal)
        env = {**self.env, "ZDOTDIR": str(self.folder), "TERM": "vt100"}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner)
        with subprocess.Popen(["zsh", "-di"], cwd=self.folder, env=env, start_new_session=True, **streams) as shell:
            os.write(terminal, f"{line}\t".encode())
            while shell.poll() is None:
                if select.select([terminal], [], [], 0.02)[0]:
                    os.read(terminal, 4096)
        os.close(inner)
        offers = set((self.folder / "offers").read_text().split())
        return offers - {"-h", "-o", "-v"} if line.endswith("--") else offers


if __name__ == "__main__":
    main()
