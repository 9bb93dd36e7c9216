import signal
import subprocess
import sys

import pytest

# A background job ignores Ctrl-C, and would pass that on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Flycube:
    """Runs the command as a user would, in its own process and folder."""

    def __init__(self, folder):
        self.folder = folder
        self.program = [sys.executable, "-m", "flycube_tools"]
        self.started = []

    def start(self, *arguments):
        process = subprocess.Popen(
            [*self.program, *map(str, arguments)],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.started.append(process)
        return process

    def succeeds(self, *arguments):
        process = self.start(*arguments)
        output, errors = process.communicate(timeout=300)
        assert process.returncode == 0, errors
        return output

    def fails(self, *arguments):
        process = self.start(*arguments)
        output, errors = process.communicate(timeout=300)
        assert (process.returncode, output) == (1, ""), errors
        assert "Traceback" not in errors
        return errors


@pytest.fixture
def flycube(tmp_path):
    command = Flycube(tmp_path)
    yield command
    for process in command.started:
        with process:
            process.terminate()
