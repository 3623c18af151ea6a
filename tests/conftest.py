import os
import subprocess
import sys

import pytest


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["TEXTSTACK_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run `textstack ...` in this process, in a scratch folder. A new process would cost a second."""
    from textstack.base.errors import TextstackError
    from textstack.cli.app import app

    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        code = 0
        try:
            app([str(argument) for argument in arguments], prog_name="textstack")
        except TextstackError as error:
            print(f"Error: {error}", file=sys.stderr)
            code = 2
        except SystemExit as stop:
            code = stop.code or 0
        out, err = capsys.readouterr()
        assert code == status, err
        return subprocess.CompletedProcess(arguments, code, out, err)

    return run
