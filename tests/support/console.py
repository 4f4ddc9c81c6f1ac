"""The console without a browser."""

import re

import treq
from attrs import frozen
from twisted.internet import reactor

from at_mcp.cli.backend import reach


async def console_link(rig):
    return (await reach(reactor, rig.settings, lambda backend: backend.ask("console")))["url"]


async def fetch(url, method="GET", form=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    response = await treq.request(
        method, url, data=form, headers=headers, allow_redirects=False, persistent=False
    )
    found = {
        name.decode().lower(): values[-1].decode()
        for name, values in response.headers.getAllRawHeaders()
    }
    return Answer(response.code, found, await response.text("utf-8"))


@frozen
class Answer:
    code: int
    headers: dict
    text: str


@frozen
class SignedIn:
    home: str
    cookie: str
    token: str

    def get(self, page=""):
        return fetch(self.home + page, cookie=self.cookie)

    def post(self, page, **form):
        return fetch(self.home + page, "POST", {"token": self.token, **form}, cookie=self.cookie)


async def sign_in(rig):
    link = await console_link(rig)
    entered = await fetch(link)
    home = link.partition("/enter/")[0] + entered.headers["location"]
    cookie = entered.headers["set-cookie"].partition(";")[0]
    page = await fetch(home, cookie=cookie)
    return SignedIn(home, cookie, re.search(r'name="token" value="([^"]+)"', page.text)[1])
