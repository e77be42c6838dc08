"""Which container engine works here, and the image that it finds, pulls or builds."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from pytest_armeval.errors import TrialError
from pytest_armeval.workspace.sandbox.backend import countdown
from pytest_armeval.workspace.sandbox.process import Launch, Result, run_process


def _ask(*argv: str, seconds: float = 3600) -> Result:
    return run_process(Launch(argv, os.environ), countdown(seconds))


def _working_engines() -> Iterator[str]:
    """At least one."""
    failure: str | None = "neither Podman nor Docker is installed; install one"
    for engine in filter(None, map(shutil.which, ("podman", "docker"))):
        info = _ask(engine, "info", seconds=60)
        if info.ok:
            failure = None
            yield engine
        elif failure:
            failure = f"`{Path(engine).name} info` failed ({info.gist}); start that engine"
    if failure:
        raise TrialError(failure)


def find_image(image: str, scratch: Path) -> tuple[str, str]:
    """The engine and the image's id. Of two engines, it is the one that has the image already."""
    inspect = ("image", "inspect", "--format={{.Id}}", "--", image)
    engines = []
    for engine in _working_engines():
        if os.path.isfile(image):
            return engine, _build(engine, image, scratch)
        if (found := _ask(engine, *inspect)).ok:
            return engine, found.stdout.strip()
        engines.append(engine)
    pulled = _ask(engines[0], "pull", "--", image)
    found = _ask(engines[0], *inspect) if pulled.ok else pulled
    if not found.ok:
        raise TrialError(f"the image {image} is no Dockerfile and cannot be pulled: {found.gist}")
    return engines[0], found.stdout.strip()


def _build(engine: str, dockerfile: str, scratch: Path) -> str:
    # An empty context, or `COPY . .` would put the hidden tests in every sandbox.
    context, id_file = scratch / "image-context", scratch / "image-id"
    context.mkdir(parents=True, exist_ok=True)
    with FileLock(scratch / "image.lock"):
        if not id_file.exists():
            options = (f"--iidfile={id_file}", f"--file={dockerfile}")
            built = _ask(engine, "build", *options, str(context))
            if not built.ok:
                raise TrialError(
                    f"{dockerfile} did not build (its context is empty, so that no hidden file "
                    f"can be copied in): {built.gist}"
                )
        return id_file.read_text().strip()
