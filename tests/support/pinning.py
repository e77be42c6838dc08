"""Pin the arms that need no repository."""

import pytest

from pytest_armeval.arms import docs, mcp, profile, skills
from pytest_armeval.arms.kind import Context
from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import UsageError

KINDS = {kind.name: kind for module in (docs, mcp, profile, skills) for kind in module.KINDS}


class Pinner:
    """Pins arms in one folder; as a context manager, closes their services."""

    def __init__(self, folder):
        self.folder, self.services = folder, []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for service in self.services:
            service.close()

    def write(self, files):
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def context(self, **settings):
        return Context(Settings(**settings), self.folder, pytest.fail, tuple)

    def __call__(self, arm, context=None, **settings):
        kind, _, text = arm.partition(":")
        pinned = KINDS[kind].pin(text, context or self.context(**settings))
        if pinned.service:
            self.services.append(pinned.service)
        return pinned

    def refusal(self, arm, **settings):
        """The one-line message, with the folder as a dot."""
        with pytest.raises(UsageError) as caught:
            self(arm, **settings)
        assert "\n" not in str(caught.value)
        return str(caught.value).replace(str(self.folder), ".")


@pytest.fixture
def pin(tmp_path):
    with Pinner(tmp_path.resolve() / "project") as pinner:
        pinner.folder.mkdir()
        yield pinner
