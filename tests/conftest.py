import pytest
from hypothesis import HealthCheck, settings

from tests.support.provider import Provider

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def provider(monkeypatch):
    """A scripted server on loopback, and a key for it."""
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789abcdef")
    server = Provider()
    yield server
    server.close()
