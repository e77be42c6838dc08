"""A provider's failures, and what each one means for the run."""

import json
import re
import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum

# In place of a status: no connection; no request could be made, or the reply was no completion;
# the reply broke off on its way; nothing but keep-alives came; the next attempt leaves out what the
# server lacks, or the budget's cap.
UNREACHABLE, UNUSABLE, CUT, SILENT, ADAPTED = range(5)


class ErrorKind(Enum):
    """Why a request failed. Each value ends the message to the user."""

    PASSING = "try again later, or lower the concurrency"
    UNREACHABLE = "start the server, or correct api_base"
    CONTEXT = "the conversation is longer than the model's context"
    FILTER = "the provider's content filter refused the prompt"
    KEY = "check the key"
    QUOTA = "add credit or raise the quota"
    MODEL = "check the model's name and api_base"
    SETTING = "remove that setting, or choose another model"
    REQUEST = "check that the model and api_base take such requests"


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.IGNORECASE)


_CONTEXT = _any_of(
    r"context[ _](length|window|limit|size)",
    r"(prompt|input) is too long",
    r"input token count.{0,40} exceeds",
    r"(maximum|max) (prompt|model) length",
    r"prompt sequence length is greater",
    r"reduce the length of the messages",
)
_FILTER = _any_of(r"content_policy_violation", r"content management policy")
_QUOTA = _any_of(
    r"insufficient[ _](quota|balance|credit)",
    r"credit balance",
    r"usage limits?\b",
    r"(prepay\w*|credits?).{0,40} (depleted|exhausted)",
    r"spend(ing)? (cap|limit)",
    # One request is over the account's limit for a minute, so waiting cannot help.
    r"request too large for",
)
# Gemini has OpenAI's words for an empty account on a limit that passes in a minute.
_SPENT = _any_of(r"exceeded your current quota")
_KEY = _any_of(
    r"api[ _]key[ _](not valid|invalid|expired)",
    r"(invalid|incorrect) api[ _]key",
    r"(unable to locate|missing) credentials",
    r"default credentials were not found",
    r"invalid_grant",
)
_MODEL = _any_of(
    r"(invalid|unknown)[ _]model",
    r"model_not_found",
    r"not a valid model",
    r"model.{0,80} (not found|not exist)",
    r"model identifier is invalid",
    r"on-demand throughput isn.{1,6}t supported",
)
_SETTING = _any_of(
    r"\b(temperature|seed|max_(completion_|output_)?tokens|reasoning[._]effort|effort level)\b",
    "take `tools`",
)
# The status that an error within a 200 stands for, by its type or code.
_STATUSES = {
    429: _any_of(r"rate[ _]?limit", r"too_many_requests", r"insufficient_quota", r"throttl"),
    529: _any_of(r"overloaded", r"slow_down"),
    401: _any_of(r"authentication_error"),
    400: _any_of(r"invalid_(request|prompt)", r"context_length_exceeded", r"tool_use_failed"),
}


@dataclass(eq=False)
class ProviderError(Exception):
    """A request that got no answer. `message` is the body of the response."""

    status: int
    message: str
    retry_after: float | None = None
    advice: str | None = None

    @property
    def summary(self) -> str:
        """What happened, on one line."""
        try:
            said = str(json.loads(self.message)["error"]["message"])
        except (ValueError, LookupError, TypeError, RecursionError):
            said = self.message.partition("Traceback (most recent call last)")[0]
        failed = "cannot be reached" if self.status == UNREACHABLE else "failed"
        how = f"answered {self.status}" if self.status >= 100 else failed
        return f"{how}: {' '.join(said.split())}"

    @property
    def cause(self) -> ErrorKind:
        status, text = self.status, self.message[:4000]
        if status == UNREACHABLE:
            return ErrorKind.UNREACHABLE
        if status in (CUT, SILENT, ADAPTED):
            return ErrorKind.PASSING
        if status == 400 and _FILTER.search(text):
            return ErrorKind.FILTER
        if status != 429 and _CONTEXT.search(text):
            return ErrorKind.CONTEXT
        spent = _SPENT.search(text) and ("RESOURCE_EXHAUSTED" not in text or "PerDay" in text)
        if status == 402 or (status < 500 and (spent or _QUOTA.search(text))):
            return ErrorKind.QUOTA
        if status in (408, 409, 429) or status >= 500:
            return ErrorKind.PASSING
        if status == 401 or _KEY.search(text):
            return ErrorKind.KEY
        if status in (404, 405) or _MODEL.search(text):
            return ErrorKind.MODEL
        if status == 403:
            return ErrorKind.KEY
        return ErrorKind.SETTING if _SETTING.search(text) else ErrorKind.REQUEST


@dataclass(eq=False)
class HandedBack(Exception):
    """A failure that only the program can deal with: it must change its request, or try again."""

    error: ProviderError


def error_within(error: object) -> ProviderError:
    """An error object in a reply whose status was 200."""
    text = json.dumps({"error": error if isinstance(error, dict) else {"message": error}})
    code = str(error.get("status_code") or error.get("code")) if isinstance(error, dict) else ""
    if re.fullmatch(r"[45]\d\d", code):
        return ProviderError(int(code), text)
    named = (status for status, words in _STATUSES.items() if words.search(text))
    return ProviderError(next(named, 500), text)


def retry_after(text: str) -> float | None:
    """The seconds that a Retry-After header asks for."""
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    try:
        return max(0.0, parsedate_to_datetime(text).timestamp() - time.time())
    except ValueError:
        return None
