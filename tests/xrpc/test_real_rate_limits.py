"""The reference PDS with its rate limits on. They count by address, so it is a network apart."""

import pytest

from support.network import reference_network
from support.rig import Rig


@pytest.fixture(scope="module")
def limited(node):
    with reference_network(TESTNET_RATE_LIMITS="1") as network:
        yield network


def spend(person, creates):
    write = {"$type": "com.atproto.repo.applyWrites#create", "collection": "example.filler.item"}
    for done in range(0, creates, 200):
        writes = [write | {"value": {}}] * min(creates - done, 200)
        person.procedure("com.atproto.repo.applyWrites", repo=person.did, writes=writes)


async def test_an_account_out_of_points_is_refused_here_and_binds_nobody_else(limited, tmp_path):
    rig = Rig(limited, tmp_path)
    try:
        spender, _ = rig.add("spender"), rig.add("neighbour")
        await rig.start()
        agent = await rig.client(account="spender")
        neighbour = await rig.client(account="neighbour")
        # Of the hour's 5,000 points, this leaves 5: one post, and then one deletion.
        spend(spender, 1665)
        last = await agent.call("post", text="last")

        refusal = await agent.refused("upstream_rate_limited", "post", text="one more")

        assert 3500 < refusal["retry_after"] <= 3600
        assert len(rig.proxy.seen("createRecord")) == 1
        assert (await agent.call("identity_status"))["write_quota"]["used"] == 1
        await agent.call("get_timeline")
        await agent.call("delete_post", uri=last["uri"])
        await neighbour.call("post", text="unbound")
    finally:
        await rig.close()
