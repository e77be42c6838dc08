"""What the harnesses that start another program share: their checks, and its files."""

from collections.abc import Sequence

from pytest_armeval.agents.harness import Preflight
from pytest_armeval.errors import TrialError, UsageError
from pytest_armeval.models.gateway_wire import UPSTREAMS, Wire
from pytest_armeval.records import File, Skill
from pytest_armeval.workspace.workspace import Workspace


def refuse_sampling(preflight: Preflight) -> None:
    cell = preflight.cell
    given = {"temperature": cell.temperature, "seed": cell.seed, "max_tokens": cell.max_tokens}
    for name, value in given.items():
        if value is not None:
            raise UsageError(
                f"cell {cell.name}: harness {cell.harness} chooses its own sampling and cannot "
                f"take {name}; set it only in cells that use chat or builtin"
            )


def check_provider(preflight: Preflight, wires: Sequence[Wire]) -> None:
    cell = preflight.cell
    usable = [name for name, upstream in UPSTREAMS.items() if set(upstream.wires) & set(wires)]
    if preflight.provider not in usable:
        raise UsageError(
            f"cell {cell.name}: harness {cell.harness} does not speak the protocol of {cell.model};"
            f" use a model of {', '.join(usable)}, with api_base for a compatible server"
        )
    preflight.sandbox().check_gateway()


def skill_files(folder: str, skills: Sequence[Skill]) -> list[File]:
    return [
        File(f"{folder}/{skill.name}/{file.path}", file.content, file.executable)
        for skill in skills
        for file in skill.files
    ]


def furnish(workspace: Workspace, files: Sequence[File]) -> None:
    """Write these under the scratch home, so that they are no part of the agent's diff."""
    for file in files:
        try:
            workspace.write(file.path, file.content, home=True)
            (workspace.home / file.path).chmod(0o755 if file.executable else 0o644)
        except OSError as error:
            raise TrialError(f"cannot write ~/{file.path} in the sandbox: {error}") from None
