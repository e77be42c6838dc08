"""Checks a program, and runs it once for each prompt."""

import re
import tempfile
from functools import partial
from pathlib import Path

from pytest_armeval.agents.harness import Briefing, Harness, Preflight
from pytest_armeval.agents.programs.log import Log, Step, events_in, missing, steps_of
from pytest_armeval.agents.programs.profile import CommandLine, Program, ProgramStart
from pytest_armeval.agents.skills import skill_files
from pytest_armeval.errors import LimitReached, TrialError, UsageError
from pytest_armeval.models.catalog import calls_tools
from pytest_armeval.models.failures import ErrorKind, ProviderError
from pytest_armeval.records import Endpoint, File, from_fields
from pytest_armeval.workspace.sandbox import Result

OUTPUT_LIMIT = 128 << 20


def harness_of(program: Program) -> Harness:
    return from_fields(
        Harness,
        program,
        start=partial(Session, program),
        check=partial(_check, program),
        uses_gateway=True,
        records_actions=lambda _: True,
    )


def _check(program: Program, preflight: Preflight) -> str:
    cell = preflight.cell
    preflight.refuse_settings(program.efforts)
    if not calls_tools(Endpoint.of(cell)):
        raise UsageError(
            f"cell {cell.name}: harness {program.name} needs tools, which {cell.model} cannot "
            "call; use --armeval-harness=builtin, or another model"
        )
    sandbox = preflight.sandbox()
    sandbox.check_gateway()
    result = sandbox.run([program.executable, "--version"])
    if not (result.ok and (version := re.search(r"\d+\.\d+[\w.+-]*\w", result.stdout))):
        problem = "is not installed" if result.exit_code == 127 else "does not start"
        place = "in the image" if sandbox.name == "container" else "on PATH"
        raise UsageError(
            f"harness {program.name}: {program.executable} {problem} {place} ({result.gist}); "
            f"install it there with: {program.install}"
        )
    if program.needs_ripgrep and not sandbox.which("rg"):
        raise UsageError(
            f"harness {program.name} needs rg in the sandbox; install it with: apt install ripgrep"
        )
    return version[0]


class Session:
    """One trial's conversation. The program keeps it in the scratch home between prompts."""

    def __init__(self, program: Program, briefing: Briefing) -> None:
        assert briefing.workspace, "a harness that runs commands is given a workspace"
        if briefing.transcript:
            raise TrialError(
                f"harness {program.name} cannot take up a conversation that it did not start; "
                "give it one prompt and follow_ups, or use chat or builtin"
            )
        self._program, self._briefing, self._workspace = program, briefing, briefing.workspace
        self._resume = False
        # In a workspace, the project's own node_modules/.bin comes first on PATH.
        self._executable = self._workspace.sandbox.which(program.executable) or program.executable
        files = skill_files(program.skills, briefing.skills)
        if briefing.system:
            briefing.transcript.append({"role": "system", "content": briefing.system})
            text = program.quote(briefing.system)
            files.append(File(program.system_file, text.encode(errors="replace")))
        self._workspace.install(files)

    def __call__(self, prompt: str) -> str:
        program, briefing, workspace = self._program, self._briefing, self._workspace
        granted = briefing.line.gateway()
        run = ProgramStart(
            **vars(granted),
            wire=granted.choose(program.wires),
            url=workspace.gateway_url,
            home=workspace.inside_home,
            workspace=workspace.inside,
            reasoning_effort=briefing.cell.reasoning_effort,
            has_system=bool(briefing.system),
            has_tools=bool(briefing.tools),
            resume=self._resume,
        )
        self._resume = True
        briefing.transcript.append({"role": "user", "content": prompt})
        log = Log()
        try:
            result = self._run(program.launch(run), prompt, granted.socket, log)
        finally:
            briefing.transcript.extend(log.messages)
            self._record_actions(log.events)
        # The program may have ended on the gateway's refusal before that was polled.
        briefing.line.remaining()
        if log.failure and ProviderError(400, log.failure).cause is ErrorKind.CONTEXT:
            raise LimitReached(f"{program.name}: {ErrorKind.CONTEXT.value}")
        if log.failure or not log.ended or not result.ok:
            said = " ".join((log.failure or log.stray or result.gist).split())[:400]
            raise TrialError(f"{program.name} failed with exit code {result.exit_code}: {said}")
        return log.answer

    def _record_actions(self, output: list[object]) -> None:
        """A killed program leaves gaps in its sessions, which its output and the gateway fill."""
        program, top = self._program, self._workspace.inside
        steps = steps_of(program.sessions(self._workspace), program.steps_in)
        unfinished = [step for step in steps_of([output], program.steps_in) if step.ok is None]
        asked = [Step(c.id, c.name, c.arguments) for c in self._briefing.line.tool_calls()]
        for others in (unfinished, asked):
            steps += missing(others, steps, top)
        self._briefing.actions[:] = [action for step in steps for action in step.actions(top)]

    def _run(self, launch: CommandLine, prompt: str, socket: str, log: Log) -> Result:
        workspace = self._workspace
        files = [File(path, text.encode(errors="replace")) for path, text in launch.files.items()]
        workspace.install(files)
        # A file outlasts a program that is killed, and an open one cannot be swapped for a link.
        handle, name = tempfile.mkstemp(prefix=".output-", dir=workspace.home)
        with open(handle, "rb") as output:
            inside = f"{workspace.inside_home}/{Path(name).name}"
            command = ["sh", "-c", 'exec "$@" >"$0"', inside, self._executable]
            try:
                return workspace.run(
                    [*command, *launch.arguments], stdin=prompt, env=launch.env, gateway=socket
                )
            finally:
                for line in output.read(OUTPUT_LIMIT).splitlines():
                    if events := [*events_in([line])]:
                        log.events += events
                        self._program.read(events[0], log)
                    else:
                        log.stray = line.decode(errors="replace").strip() or log.stray
