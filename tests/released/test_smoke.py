"""The least that shows an environment to work. `.ci/smoke` runs it in others than ours."""

import hmac
import json
from base64 import b64decode, b64encode

from released import samples
from released.installation import SIGNING_SECRET, Installation, token_in, until
from support.pds import PASSWORD


def test_it_starts_and_each_dependency_does_its_part(tmp_path):
    with Installation(tmp_path) as installation:
        remote = installation.remote
        installation.start()
        for name in ("agent", "hooked"):
            login = ("--handle", f"{name}.test", "--service", remote.url, "--password-stdin")
            installation.command("add", name, *login, input=PASSWORD)
        receiver = ("--url", f"{remote.url}/events", "--token-file", installation.token_file)
        installation.command("delivery", "hooked", *receiver)
        token = token_in(installation.command("connection", "agent"))

        assert "items" in installation.tools(token)["get_inbox"]["outputSchema"]["properties"]

        uri = remote.notify("agent", "mention", "polled", samples.mention("agent"))
        assert [event["uri"] for event in installation.call(token, "get_inbox")["items"]] == [uri]

        picture = samples.PICTURE | {"alt": "Red"}
        installation.call(token, "post_thread", posts=[{"text": "a", "images": [picture]}] * 2)
        assert remote.texts() == ["a", "a"]

        until(lambda: remote.subscribers)
        uri = remote.stream("streamed", samples.mention("hooked", "café"))
        [(headers, body)] = until(lambda: remote.deliveries)
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        digest = hmac.digest(b64decode(SIGNING_SECRET.removeprefix("whsec_")), signed, "sha256")
        assert headers["webhook-signature"] == f"v1,{b64encode(digest).decode()}"
        assert json.loads(body)["uri"] == uri

        assert 'at_mcp_calls_total{code="ok",tool="get_inbox"} 1' in installation.get("/metrics")[2]
        assert "hooked.test" in installation.get("/")[2]
        installation.stop()
