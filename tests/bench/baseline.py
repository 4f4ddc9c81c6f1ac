"""
What a Python user would write instead: a few tools on the stock server, with `atproto`.

    python -m bench.baseline SERVICE HANDLE [PORT]
"""

import sys
from typing import Any

from atproto import AsyncClient
from mcp.server.mcpserver import MCPServer

service, handle, *port = sys.argv[1:]
server = MCPServer("baseline", log_level="WARNING")
client = AsyncClient(service)


async def logged_in() -> AsyncClient:
    if client.me is None:
        await client.login(handle, "password")
    return client


@server.tool()
async def get_timeline(limit: int = 50) -> dict[str, Any]:
    """The home timeline, with all that the service says of each post."""
    page = await (await logged_in()).get_timeline(limit=limit)
    return page.model_dump(mode="json", exclude_none=True)


@server.tool()
async def get_profile(actor: str) -> dict[str, Any]:
    """An account's profile."""
    profile = await (await logged_in()).get_profile(actor)
    return profile.model_dump(mode="json", exclude_none=True)


@server.tool()
async def post(text: str) -> str:
    """Publish a post, and return its URI."""
    return (await (await logged_in()).send_post(text)).uri


if port:
    import uvicorn

    # By default it hangs up after five idle seconds, which the other sides' turns may outlast.
    app = server.streamable_http_app(json_response=True, stateless_http=True)
    uvicorn.run(app, port=int(port[0]), log_level="warning", timeout_keep_alive=600)
else:
    server.run()
