"""`local/<Hugging Face id or folder>`: a model that runs in this process, on mistral.rs."""

import json
import os
import secrets
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from aiohttp import web

from pytest_armeval.errors import UsageError
from pytest_armeval.models import loop
from pytest_armeval.models.reading import text_of
from pytest_armeval.models.server import listen

_STREAM = "text/event-stream"
# A small model may never stop by itself.
MAX_TOKENS = 512
_NEEDED = ["config.json", "generation_config.json", "tokenizer*", "chat_template.*"]
_NEEDED += ["model*.safetensors", "model.safetensors.index.json"]


class LocalModel:
    """Serves Chat Completions at `url`, on loopback, so that it is called like any other model.

    Making one downloads and loads it, or raises UsageError.
    """

    def __init__(self, name: str) -> None:
        if not (find_spec("mistralrs") and find_spec("huggingface_hub")):
            raise UsageError(f"local/{name} needs an extra: install pytest-armeval[local]")
        folder, self._version = _find(name)
        try:
            self._engine = _load(folder)
        except ValueError as error:
            reason = str(error).partition("\n")[0]
            raise UsageError(f"cannot load local/{name}: {reason}; choose another model") from None
        self.token = secrets.token_hex(24)
        server = loop.run(listen(self._answer, 0))
        self.url, self.close = f"http://127.0.0.1:{server.addresses[0][1]}", server.cleanup

    async def _answer(self, request: web.Request) -> web.Response:
        if request.path != "/chat/completions":
            raise web.HTTPNotFound
        if request.headers.get("authorization") != f"Bearer {self.token}":
            raise web.HTTPUnauthorized
        body = await request.json()
        try:
            reply = await loop.in_background(lambda: self._generate(body))
        except (ValueError, TypeError, LookupError) as error:
            return web.json_response({"error": {"message": str(error)}}, status=400)
        if not body.get("stream"):
            return web.json_response(reply)
        [choice] = reply["choices"]
        choice["delta"] = choice.pop("message")
        event = json.dumps(reply | {"object": "chat.completion.chunk"})
        return web.Response(text=f"data: {event}\n\ndata: [DONE]\n\n", content_type=_STREAM)

    def _generate(self, body: dict[str, Any]) -> dict[str, Any]:
        import mistralrs

        if body.get("tools"):
            raise ValueError("a local model does not take `tools`, unless you serve it at api_base")
        if body.get("seed") is not None:
            raise ValueError(
                "a local model takes no seed, but gives equal answers at temperature 0"
            )
        if body.get("reasoning_effort"):
            raise ValueError("a local model takes no reasoning_effort")
        request = mistralrs.ChatCompletionRequest(
            messages=[
                {"role": m["role"].replace("developer", "system"), "content": text_of(m["content"])}
                for m in body["messages"]
            ],
            model="default",
            temperature=body.get("temperature"),
            max_tokens=body.get("max_tokens") or body.get("max_completion_tokens") or MAX_TOKENS,
        )
        response = self._engine.send_chat_completion_request(request)
        choice, counts = response.choices[0], ("prompt_tokens", "completion_tokens", "total_tokens")
        message = {"role": "assistant", "content": choice.message.content or ""}
        return {
            "id": secrets.token_hex(8),
            "object": "chat.completion",
            "created": int(time.time()),
            "model": self._version,
            "choices": [{"index": 0, "message": message, "finish_reason": choice.finish_reason}],
            "usage": {name: getattr(response.usage, name) for name in counts},
        }


def _load(folder: Path) -> Any:
    # It reads the variable once, as it starts.
    unset = "RUST_LOG" not in os.environ
    os.environ.setdefault("RUST_LOG", "off")
    try:
        import mistralrs

        # Processors without half-precision arithmetic are several times faster in float32.
        types = mistralrs.ModelDType
        dtype = types.Auto if sys.platform == "darwin" else types.F32
        which = mistralrs.Which.Plain(model_id=str(folder), dtype=dtype)
        return mistralrs.Runner(which, token_source="none")  # type: ignore[arg-type]
    finally:
        if unset:
            del os.environ["RUST_LOG"]


def _find(name: str) -> tuple[Path, str]:
    """The model's folder, and its version: the hub's commit, or when the weights last changed."""
    folder = Path(name).expanduser()
    if folder.is_dir() or name.startswith((".", "/", "~")):
        if not _is_complete(folder):
            raise UsageError(
                f"no model in {folder}: it needs config.json, tokenizer.json and *.safetensors"
            )
        changed = max(file.stat().st_mtime_ns for file in folder.glob("*.safetensors"))
        return folder.resolve(), f"{folder.name}@{changed}"
    folder = _download(name)
    if not _is_complete(folder):
        raise UsageError(f"{name} has no safetensors weights or tokenizer.json: choose another")
    return folder, f"{name}@{folder.name}"


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json")
        if isinstance(config, str) and _is_complete(Path(config).parent):
            return Path(config).parent
        return Path(snapshot_download(name, allow_patterns=_NEEDED, ignore_patterns="*/*"))
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise UsageError(
            f"cannot download {name} from Hugging Face ({reason}): check the name and the network"
        ) from None


def _is_complete(folder: Path) -> bool:
    """Whether a download got to its end. A shard is named `model-00001-of-00003.safetensors`."""
    weights = [file.stem for file in folder.glob("*.safetensors")]
    _, sharded, total = max(weights, default="").rpartition("-of-")
    expected = int(total) if sharded and total.isdecimal() else 1
    names = ("config.json", "tokenizer.json", "tokenizer_config.json")
    return len(weights) >= expected and all((folder / name).is_file() for name in names)
