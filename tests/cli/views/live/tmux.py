"""A real terminal: a tmux server of the test's own, with one shell in it."""

import os
import re
import shlex
import subprocess
import sys

from tests.support.processes import eventually
from tests.support.programs import require

MODES = "#{alternate_on} #{cursor_flag} #{wrap_flag} #{insert_flag} #{scroll_region_upper}"


class Tmux:
    def __init__(self, socket, folder):
        self._argv = [require("tmux"), "-u", "-S", str(socket), "-f", os.devnull]
        shell = "env PS1='$ ' bash --norc --noprofile"
        self("new-session", "-d", "-x", 80, "-y", 24, "-c", folder, shell)
        self.wait_for(r"^\$")
        self._at_first = self._modes()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.close()

    def __call__(self, *args):
        argv = [*self._argv, *map(str, args)]
        return subprocess.run(argv, capture_output=True, encoding="utf-8", check=True).stdout

    def close(self):
        subprocess.run([*self._argv, "kill-server"], capture_output=True)

    def braidwork(self, *args, env=""):
        command = shlex.join([sys.executable, "-m", "braidwork", *map(str, args)])
        self.type(f"{env} {command}; echo exit=$?")

    def type(self, words):
        self("send-keys", "-l", words)
        self.press("Enter")

    def press(self, key):
        self("send-keys", key)

    def resize(self, columns, rows):
        self("resize-window", "-x", columns, "-y", rows)

    def screen(self, *flags):
        return self("capture-pane", "-p", *flags)

    def wait_for(self, *patterns):
        """The first screen that has all these."""

        def found():
            screen = self.screen()
            return all(re.search(one, screen, re.MULTILINE) for one in patterns) and screen

        try:
            return eventually(found)
        except AssertionError:
            raise AssertionError(f"{patterns} never showed on:\n{self.screen()}") from None

    @property
    def has_picture(self):
        return self("display-message", "-p", "#{alternate_on}").strip() == "1"

    def exit_code(self):
        """Waits for the command, and checks that it left the terminal as it was."""
        screen = self.wait_for(r"exit=\d+\n\$\s*\Z")
        assert self._modes() == self._at_first
        assert "├─" not in self.screen("-S", "-")
        return int(re.findall(r"exit=(\d+)", screen)[-1])

    def _modes(self):
        tty = os.open(
            self("display-message", "-p", "#{pane_tty}").strip(), os.O_RDONLY | os.O_NOCTTY
        )
        try:
            line_discipline = subprocess.check_output(["stty", "-g"], stdin=tty)
        finally:
            os.close(tty)
        return self("display-message", "-p", MODES), line_discipline
