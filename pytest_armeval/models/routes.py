"""From a model's name to its provider, server and key."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pytest_armeval.errors import UsageError, suggest
from pytest_armeval.models.library import litellm, quiet
from pytest_armeval.records import Endpoint

LOCAL = "local"
SUBSCRIPTION_VARIABLE = "CLAUDE_CODE_OAUTH_TOKEN"
# These providers resolve without litellm's import, so a missing key is reported at once.
_KEY_VARIABLES = {
    "openai": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY",),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
}
# Clients refuse to start without a key, although a server of one's own may want none.
_NO_KEY = "no-key"


@dataclass(frozen=True)
class Route:
    """`model` is the provider's own name for it. Where a field is None, the default holds."""

    provider: str
    model: str
    api_base: str | None = None
    key: str | None = field(default=None, repr=False)
    subscription: bool = False


@quiet()
def locate(endpoint: Endpoint) -> tuple[str, str]:
    """The provider and the bare model name."""
    name = endpoint.model
    if endpoint.provider and not name.startswith(f"{endpoint.provider}/"):
        name = f"{endpoint.provider}/{name}"
    prefix, slash, bare = name.partition("/")
    if slash and not bare:
        raise UsageError(f"the model {name!r} names only a provider: write {name}<model>")
    if slash and (prefix == LOCAL or prefix in _KEY_VARIABLES):
        return prefix, bare
    library = litellm()
    try:
        bare, provider, _, _ = library.get_llm_provider(name)
    except library.BadRequestError:
        if endpoint.api_base and not endpoint.provider:
            return "openai", name
        if slash:
            known = [LOCAL, *(provider.value for provider in library.LlmProviders)]
            hint = suggest(prefix, known)
            if len(hint) > 80:
                hint = f"write <provider>/{name} or local/{name}, or set api_base"
            raise UsageError(f"unknown provider {prefix!r} for the model {name}: {hint}") from None
        raise UsageError(
            f"unknown model {name!r}: name its provider, as in openai/{name}, or set api_base"
        ) from None
    return provider, bare


@quiet()
def find_route(endpoint: Endpoint, *, subscription: bool) -> Route:
    provider, model = locate(endpoint)
    if provider == LOCAL:
        return Route(provider, model)
    stem = provider.upper()
    api_base = endpoint.api_base or _first_set(f"{stem}_BASE_URL", f"{stem}_API_BASE")
    if api_base and not _is_url(api_base):
        raise UsageError(
            f"the api_base of {endpoint.model} is no URL: write it as http://localhost:8000/v1"
        )
    if endpoint.api_key_env:
        variables: tuple[str, ...] = (endpoint.api_key_env,)
    else:
        variables = _KEY_VARIABLES.get(provider, (f"{stem}_API_KEY",))
        if subscription and provider == "anthropic":
            variables += (SUBSCRIPTION_VARIABLE,)
    key = _first_set(*variables)
    if not key and not endpoint.api_key_env and provider not in _KEY_VARIABLES:
        # Cloud providers have many other ways to sign in, which only a call can try.
        missing = litellm().validate_environment(f"{provider}/{model}")["missing_keys"]
        variables = tuple(name for name in missing if name.endswith(("_API_KEY", "_API_TOKEN")))
    if not key and variables:
        if endpoint.api_key_env or not api_base:
            raise UsageError(f"no key for {endpoint.model}: set {' or '.join(variables)}")
        key = _NO_KEY
    if key and not (key.isascii() and key.isprintable()):
        raise UsageError(f"the key for {endpoint.model} has odd characters: check {variables[0]}")
    token = bool(key) and key == _first_set(SUBSCRIPTION_VARIABLE)
    token = token or (key or "").startswith("sk-ant-oat")
    return Route(provider, model, api_base, key, subscription and token)


def _first_set(*variables: str) -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), None)


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
