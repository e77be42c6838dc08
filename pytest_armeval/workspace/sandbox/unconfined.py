"""The back end `none`: a clean environment and a scratch home, and no walls."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from pytest_armeval.workspace.sandbox.backend import Folders, Job, Sandbox
from pytest_armeval.workspace.sandbox.process import Launch
from pytest_armeval.workspace.sandbox.toolchain import editable_folders, tool_variables


@dataclass(frozen=True, kw_only=True)
class Unconfined(Sandbox):
    """`editable` are the folders, from the top, that Python would import from the checkout."""

    name = "none"
    confines = False
    variables: dict[str, str]
    editable: tuple[Path, ...]

    def inside(self, folders: Folders) -> Folders:
        return folders

    def launch(self, job: Job, argv: list[str], env: dict[str, str]) -> Launch:
        variables = {**self.variables, **env}
        if self.editable:
            own = (str(job.folders.workspace / folder) for folder in self.editable)
            variables.setdefault("PYTHONPATH", os.pathsep.join(own))
        return Launch(argv, variables, cwd=job.folders.workspace)


def open_unconfined(top: Path | None, problem: str | None = None) -> Unconfined:
    return Unconfined(
        network=True,
        problem=problem,
        shell=shutil.which("bash", path=os.defpath) or "sh",
        variables=tool_variables(),
        editable=tuple(
            folder.resolve().relative_to(top.resolve())
            for folder in editable_folders()
            if top and folder.resolve().is_relative_to(top.resolve())
        ),
    )
