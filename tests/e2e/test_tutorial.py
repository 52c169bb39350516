"""docs/tutorial.md does what it says."""

import re
import subprocess
import sys

from binding import python_env
from harness import BUILD, ROOT


def test_each_step_prints_what_the_page_shows(start_daemon, tmp_path):
    daemon = start_daemon("--state-dir", tmp_path)
    daemon.restarts = 1
    env = python_env(daemon)
    env["PATH"] = f"{BUILD / 'bin'}:{env['PATH']}"
    page = (ROOT / "docs/tutorial.md").read_text()

    for language, block in re.findall(r"```(console|python)\n(.*?)```", page, re.S):
        if language == "python":
            subprocess.run([sys.executable, "-c", block], env=env, check=True)
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M):
            printed = subprocess.check_output(["bash", "-c", command], env=env, text=True)
            assert printed == shown, command

    daemon.check_idle()
    daemon.stop()
    assert start_daemon("--state-dir", tmp_path).connect().names() == ["points"]
