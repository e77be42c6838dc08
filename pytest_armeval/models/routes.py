"""From a cell's model to its server, the protocols that it speaks, and its key."""

import os
from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import urlsplit

from pytest_armeval.errors import UsageError
from pytest_armeval.models.catalog import LOCAL, locate
from pytest_armeval.records import Endpoint, Wire

SUBSCRIPTION_VARIABLE = "CLAUDE_CODE_OAUTH_TOKEN"
# These hold a token that goes in the Authorization header, not in the one for keys.
_BEARER_VARIABLES = ("ANTHROPIC_AUTH_TOKEN", "AZURE_AD_TOKEN", SUBSCRIPTION_VARIABLE)


@dataclass(frozen=True)
class Provider:
    """A provider's defaults: its URL, its protocols, and `keys` beside `<PROVIDER>_API_KEY`.

    Each user of a `private` provider has a server of their own, which its key is meant for.
    """

    base: str = ""
    wires: tuple[Wire, ...] = ()
    keys: tuple[str, ...] = ()
    private: bool = False


_OWN_SERVER = Provider(wires=("chat",), private=True)
PROVIDERS = {
    "anthropic": Provider("https://api.anthropic.com", ("messages",), ("ANTHROPIC_AUTH_TOKEN",)),
    "openai": Provider("https://api.openai.com/v1", ("responses", "chat")),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta", ("gemini",), ("GOOGLE_API_KEY",)
    ),
    "deepseek": Provider("https://api.deepseek.com/beta", ("chat",)),
    "fireworks_ai": Provider(
        "https://api.fireworks.ai/inference/v1",
        ("chat",),
        ("FIREWORKS_API_KEY", "FIREWORKSAI_API_KEY", "FIREWORKS_AI_TOKEN"),
    ),
    "groq": Provider("https://api.groq.com/openai/v1", ("chat",)),
    "mistral": Provider("https://api.mistral.ai/v1", ("chat",)),
    "openrouter": Provider("https://openrouter.ai/api/v1", ("chat",), ("OR_API_KEY",)),
    "together_ai": Provider(
        "https://api.together.ai/v1",
        ("chat",),
        ("TOGETHER_API_KEY", "TOGETHERAI_API_KEY", "TOGETHER_AI_TOKEN"),
    ),
    "azure": Provider(keys=("AZURE_OPENAI_API_KEY", "AZURE_AD_TOKEN"), private=True),
    **dict.fromkeys(("hosted_vllm", "litellm_proxy", "lm_studio"), _OWN_SERVER),
    **dict.fromkeys(
        ("azure_ai", "bedrock", "databricks", "sagemaker", "snowflake", "vertex_ai", "watsonx"),
        Provider(private=True),
    ),
}


@dataclass(frozen=True)
class Route:
    """The server, key and provider's name for one model. No `api_base` means the provider's own.

    `keyless`: the provider's usual key is not meant for this server, which gets none.
    """

    provider: str
    model: str
    api_base: str | None = None
    key: str | None = field(default=None, repr=False)
    subscription: bool = False
    bearer: bool = False
    keyless: bool = False
    wires: tuple[Wire, ...] = ()

    @property
    def third_party(self) -> bool:
        """Whether the server is another than the provider's own."""
        return bool(self.api_base) and not _is_providers_own(self.api_base, self.provider)

    def url(self, path: str) -> str:
        base, mark, query = (self.api_base or PROVIDERS[self.provider].base).partition("?")
        base = base.rstrip("/").removesuffix("/chat/completions")
        if self.provider == "anthropic":
            base = base.removesuffix("/messages").removesuffix("/v1") + "/v1"
        return base + path + mark + query

    def credentials(self) -> dict[str, str]:
        if not self.key:
            return {}
        if self.provider == "gemini":
            return {"x-goog-api-key": self.key}
        if self.provider == "anthropic" and not self.bearer:
            return {"x-api-key": self.key}
        return {"authorization": f"Bearer {self.key}"}


def find_route(endpoint: Endpoint, *, subscription: bool) -> Route:
    """`subscription`: a Claude Code token will do as the key. Raises UsageError."""
    name, model = locate(endpoint)
    if name == LOCAL:
        return Route(name, model, wires=("chat",))
    if name.startswith("vertex_ai") and not (find_spec("google") and find_spec("google.auth")):
        raise UsageError(f"{endpoint.model} needs an extra: install pytest-armeval[vertex]")
    provider, stem = PROVIDERS.get(name, Provider()), name.upper()
    _, usual_base = _first_set(f"{stem}_BASE_URL", f"{stem}_API_BASE")
    api_base = endpoint.api_base or usual_base
    if api_base and not _origin(api_base):
        raise UsageError(
            f"the api_base of {endpoint.model} is no URL: write it as http://localhost:8000/v1"
        )
    variables: tuple[str, ...] = (f"{stem}_API_KEY", *provider.keys)
    if subscription and name == "anthropic":
        variables += (SUBSCRIPTION_VARIABLE,)
    if endpoint.api_key_env:
        variables = (endpoint.api_key_env,)
    elif _origin(api_base) != _origin(usual_base) and not (
        provider.private or _is_providers_own(api_base, name)
    ):
        variables = ()
    variable, key = _first_set(*variables)
    if not key and (endpoint.api_key_env or (provider.base and not api_base)):
        usual = [variable for variable in variables if variable not in provider.keys]
        raise UsageError(f"no key for {endpoint.model}: set {' or '.join(usual or variables)}")
    if key and not (key.isascii() and key.isprintable()):
        raise UsageError(f"the key for {endpoint.model} has odd characters: check {variable}")
    token = variable == SUBSCRIPTION_VARIABLE or (key or "").startswith("sk-ant-oat")
    wires = provider.wires if api_base or provider.base else ()
    if api_base and not _is_providers_own(api_base, name):
        # A server that is only compatible with OpenAI's may lack the Responses protocol.
        wires = wires[::-1]
    bearer = token or variable in _BEARER_VARIABLES
    keyless = not variables or bool(wires and not key)
    return Route(name, model, api_base, key, subscription and token, bearer, keyless, wires)


def _first_set(*variables: str) -> tuple[str | None, str | None]:
    found = ((name, os.environ.get(name, "").strip()) for name in variables)
    return next(((name, value) for name, value in found if value), (None, None))


def _is_providers_own(url: str | None, provider: str) -> bool:
    """Its usual host, or one under it, such as eu.api.openai.com."""
    own, given = _origin(PROVIDERS.get(provider, Provider()).base), _origin(url)
    return bool(own and given and given[0] == "https" and f".{given[1]}".endswith(f".{own[1]}"))


def _origin(url: str | None) -> tuple[str, str, int | None] | None:
    try:
        parts = urlsplit(url or "")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.scheme, parts.hostname, parts.port
    except ValueError:
        pass
    return None
