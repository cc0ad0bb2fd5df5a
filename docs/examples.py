"""Runs a page's examples in order, as a reader would, in a folder with the sample data.

A comment on the line before a block of code says how to treat it:

    <!-- not run -->           skip it
    <!-- only cfgraph -->      run its calls of cfgraph, and leave the rest to .ci/run
    <!-- needs: MODULE -->     skip it unless that module is installed
    <!-- file: NAME -->        save it under that name

A block of text that follows `<!-- output -->` holds what the code before it prints. With
`<!-- output: trees -->`, its figures come from boosted trees, and so vary between processors.
`<!-- output: notices -->` holds what the last command wrote to standard error instead.
"""

import io
import re
import shlex
import shutil
import socket
import subprocess
import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import httpx
from typer.testing import CliRunner

from cfgraph.cli import app
from cfgraph.learners.registry import registry
from cfgraph.plugin import Learner

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"(?:<!-- ([^\n]*) -->\n)?```(sh|python|text)\n(.*?)```", re.S)
_WIDTH = "90"


class Printed(NamedTuple):
    output: str
    notices: str = ""


# Slow commands that several pages repeat, with what they printed and the file that they wrote.
_REPEATED = ("fit", "evaluate", "audit", "report")
_done: dict[tuple[str, ...], tuple[Printed, bytes]] = {}


class Result(NamedTuple):
    text: str  # the page, with its outputs as they are now
    examples: int  # that ran


def run(page: Path) -> Result:
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        for name in ("sample_data", "plugins"):
            shutil.copytree(ROOT / name, Path(folder, name))
        registry.all(Learner)  # installed plugins stay, and a page's own end with the page
        stack.enter_context(patch.object(registry, "_found", deepcopy(registry._found)))
        stack.enter_context(chdir(folder))
        stack.enter_context(patch.object(sys, "path", [folder, *sys.path]))
        reader = _Reader(stack)
        return Result(_BLOCK.sub(reader.follow, page.read_text("utf-8")), reader.examples)


class _Reader:
    def __init__(self, stack: ExitStack) -> None:
        self.examples = 0
        self._stack = stack
        self._names: dict[str, Any] = {}
        self._printed = Printed("")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]

    def follow(self, block: re.Match[str]) -> str:
        remark, language, code = block.groups("")
        kind, _, subject = remark.partition(": ")
        if kind == "output":
            text = self._printed.output
            if subject == "notices":
                text = _wrap(self._printed.notices)
            return f"<!-- {remark} -->\n```text\n{text}```"
        if language == "text" or kind == "not run" or (kind == "needs" and not find_spec(subject)):
            return block[0]
        self.examples += 1
        code = re.sub(r"\b8000\b", str(self._port), code)
        if kind == "only cfgraph":
            code = "\n".join(re.findall(r"&& (cfgraph .*)", code))
        if kind == "file":
            Path(subject).write_text(code, "utf-8")
        elif language == "python":
            with redirect_stdout(io.StringIO()) as printed:
                exec(code, self._names)
            self._printed = Printed(printed.getvalue())
        else:
            each = list(map(self._shell, code.replace("\\\n", "").splitlines()))
            self._printed = Printed("".join(one.output for one in each), each[-1].notices)
        return block[0]

    def _shell(self, line: str) -> Printed:
        program, *arguments = shlex.split(line, comments=True)
        if program == "curl" and not shutil.which(program):  # other examples request in Python
            return Printed("")
        if program != "cfgraph":
            return Printed(subprocess.check_output(line, shell=True, text=True))
        if arguments[0] == "serve":
            foreground = [each for each in arguments if each != "&"]
            self._stack.enter_context(_serving(foreground, self._port))
            return Printed("")
        is_repeatable = arguments[0] in _REPEATED and arguments[1].startswith("sample_data/")
        return _once(arguments) if is_repeatable else _command(arguments)


def _wrap(notices: str) -> str:
    """A terminal wraps long lines, and a page would hide their ends."""
    wrapper = textwrap.TextWrapper(int(_WIDTH), break_on_hyphens=False)
    return "".join(wrapper.fill(line) + "\n" for line in notices.splitlines())


def _command(arguments: list[str]) -> Printed:
    result = CliRunner().invoke(app, arguments, env={"COLUMNS": _WIDTH}, catch_exceptions=False)
    if result.exit_code:
        raise RuntimeError(f"cfgraph {shlex.join(arguments)} failed:\n{result.output}")
    return Printed(result.stdout, re.sub(r"Note: Compiling .*\n", "", result.stderr))


def _once(arguments: list[str]) -> Printed:
    target = arguments[arguments.index("-o") + 1] if "-o" in arguments else None
    key = tuple(arguments)
    if key not in _done:
        _done[key] = _command(arguments), Path(target).read_bytes() if target else b""
    elif target:
        Path(target).write_bytes(_done[key][1])
    return _done[key][0]


@contextmanager
def _serving(arguments: list[str], port: int) -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-m", "cfgraph", *arguments]) as server:
        try:
            while server.poll() is None:
                try:
                    httpx.get(f"http://127.0.0.1:{port}/health", timeout=300).raise_for_status()
                    break
                except httpx.ConnectError:
                    time.sleep(0.2)
            else:
                raise RuntimeError("the server stopped")
            yield
        finally:
            server.terminate()
