"""An HTTP server on the loop, for the gateway and for a local model."""

from aiohttp import web
from aiohttp.typedefs import Handler


async def listen(handler: Handler, body_limit: int, socket: str | None = None) -> web.AppRunner:
    """Answer each POST, at this unix socket or else at a free port of the loopback."""
    app = web.Application(client_max_size=body_limit)
    app.router.add_post("/{path:.*}", handler)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await (web.UnixSite(runner, socket) if socket else web.TCPSite(runner, "127.0.0.1", 0)).start()
    return runner
