import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.support.provider import Provider
from tests.support.suite import Suite

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _keep_libraries(monkeypatch, tmp_path_factory):
    """Pytester forgets all that a test imported, but litellm and NumPy load only once."""
    scratch = str(tmp_path_factory.getbasetemp())

    def forget_the_tests_own(snapshot):
        for name, module in list(sys.modules.items()):
            if (getattr(module, "__dict__", {}).get("__file__") or "").startswith(scratch):
                del sys.modules[name]

    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", forget_the_tests_own)


@pytest.fixture(autouse=True)
def _no_step_summary(monkeypatch):
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)


@pytest.fixture
def suite(pytester, provider, monkeypatch):
    """A git repository with guidance, whose runs use the scripted provider."""
    return Suite(pytester, provider, monkeypatch)


@pytest.fixture
def provider(monkeypatch):
    """A scripted server on loopback, and a key for it."""
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789abcdef")
    server = Provider()
    yield server
    server.close()
