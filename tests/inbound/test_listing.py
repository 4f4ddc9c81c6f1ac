"""What sweeps assume of listNotifications, and the model of it, against the reference AppView."""

import time

from at_mcp.inbound.sweep import NotificationPage
from at_mcp.protocol.syntax import format_time
from support.notifications import Notifications

METHOD = "app.bsky.notification.listNotifications"


def test_the_model_lists_as_the_reference_does_and_a_sweep_skips_no_tie(network, bob):
    person, model, began = network.person(), Notifications(), int(time.time()) - 3600
    post = person.post("mine")
    network.settle()
    # Each is a reply, dated so many seconds on. The like below is the newest of all.
    for second in (0, 1, 2, 2, 3, *range(10, 21)):
        bob.reply(post, "backdated", createdAt=format_time(began + second))
        model.add("reply", began + second)
    bob.create("app.bsky.feed.like", subject=post, createdAt=format_time(began + 60))
    model.add("like", began + 60)
    network.settle()

    def outline(page):
        listed = [(each["reason"], each["indexedAt"]) for each in page["notifications"]]
        return listed, page.get("cursor")

    def real(limit, reasons, cursor):
        given = {"cursor": cursor} if cursor else {}
        return person.query(METHOD, limit=limit, reasons=reasons, **given)

    for asked in [
        (100, ["reply", "like"], None),
        (4, ["reply"], None),
        (1, ["mention"], None),
        (4, ["like"], None),
        (2, ["reply"], format_time(began + 3.5)),
        (2, ["reply"], format_time(began + 2)),
    ]:
        assert outline(real(*asked)) == outline(model.page(*asked))

    # The service's own cursor, after this page, passes over one of the two at second 2.
    page = NotificationPage.of(real(2, ["reply"], cursor := format_time(began + 3.5)), cursor)
    onward = NotificationPage.of(real(2, ["reply"], page.onward), page.onward)
    assert [at - began for at, _ in page.items + onward.items] == [2, 3, 2, 2]
