"""Whoever keeps the accounts file, and starts and stops the daemon."""

from collections import Counter

from attrs import evolve
from msgspec import UNSET

from at_mcp.accounts.config import AccountConfig, AccountQuota, Credentials, Receiver
from at_mcp.accounts.enrolment import try_again
from at_mcp.errors import CallError, SetupError
from simulation.process import Process
from simulation.rules import KINDS, WINDOW_SECONDS
from support.hosting import DIRECTORY


class Operator:
    """One account has a webhook, and the other an inbox."""

    def __init__(self, world):
        self._world = world
        self._random = world.random
        self.accounts = {each.id: each for each in map(self._account, world.remote.homes.values())}
        # It goes up as each operation begins, and as it ends.
        self.acts = 0
        self._removed = None
        # A disconnect binds only if no reconnect has begun since it did.
        self._reconnects = Counter()

    @property
    def configured(self):
        return [account for name, account in self.accounts.items() if name != self._removed]

    def limit_of(self, did):
        return self.accounts[did.removeprefix("did:plc:")].write_quota.limit

    async def reload(self):
        account = self._random.choice(list(self.accounts.values()))
        password = self._world.remote.homes[account.did].make_password(account.credentials.service)
        larger = AccountQuota(account.write_quota.limit + 1, WINDOW_SECONDS)
        self._removed = account.id if self._random.random() < 0.2 else None
        self.accounts[account.id] = self._random.choice(
            [
                evolve(account, credentials=evolve(account.credentials, password=password)),
                evolve(account, write_quota=larger),
            ]
        )
        await self._operate("reconcile", self.configured)

    async def update(self):
        """As the command does for an account that has moved. A new handle needs no update."""
        for name, account in self.accounts.items():
            home = self._world.remote.homes[account.did]
            if home.host != account.credentials.service:
                credentials = Credentials(home.handle, home.make_password(home.host), home.host)
                self.accounts[name] = evolve(account, credentials=credentials)
        await self._operate("reconcile", self.configured)

    async def disconnect(self):
        account = self._random.choice(list(self.accounts.values()))
        before = self._reconnects[account.id]
        if await self._operate("disconnect", account.id) and self._reconnects[account.id] == before:
            self._world.rules.disconnected.add(account.did)

    async def reconnect(self, name=None):
        account = self.accounts[name or self._random.choice(list(self.accounts))]
        was_disconnected = account.did in self._world.rules.disconnected
        self._world.rules.disconnected.discard(account.did)
        self._reconnects[account.id] += 1
        before = self._reconnects[account.id]
        done = await self._operate("reconnect", account.id)
        if done is False and was_disconnected and self._reconnects[account.id] == before:
            self._world.rules.disconnected.add(account.did)
        return done

    async def mend(self):
        """All that an operator should have to do: no restart."""
        self._removed = None
        for name, account in self.accounts.items():
            self.accounts[name] = evolve(account, write_quota=AccountQuota(99, WINDOW_SECONDS))
        await self.update()
        for name in self.accounts:
            identity = await self._world.process.roster.named(name)
            while identity.disconnected and not await self.reconnect(name):
                await self._world.sleep(60)
            if identity.did in self._world.mistaken:
                self.acts += 1
                await try_again([identity])

    async def crash(self):
        if (process := self._world.process) is not None:
            self._world.process = None
            process.kill()
            await self._start()

    async def restart(self):
        if self._world.process is not None and self._world.process.listening and await self.stop():
            await self._start()

    async def stop(self):
        process = self._world.process
        process.listening = False
        await process.roster.stopService()
        # Out of the stack of whatever work ended last.
        await self._world.sleep(0)
        while self._world.process is process and not process.database.idle:
            await self._world.sleep(0.1)
        if self._world.process is not process:
            return False
        timers = process.clock.getDelayedCalls()
        self._world.rules.require(not timers, "a timer outlived the stop", *timers)
        self._world.process = None
        process.kill()
        return True

    async def _start(self):
        await self._world.sleep(self._world.a_while(self._random.choice([1, 1, 60])))
        self._world.note("start")
        self._world.process = Process(self._world)

    async def _operate(self, operation, *arguments):
        """True if it was done, False if it was refused, and None if the operator cannot know."""
        if (process := self._world.process) is None or not process.listening:
            return False

        async def operate():
            try:
                await getattr(process.roster, operation)(*arguments)
            except (CallError, SetupError):
                return False
            return True

        self.acts += 1
        done = await process.ask(operate())
        self.acts += 1
        self._world.note(
            "operator", operation, *(arguments if operation != "reconcile" else ()), done
        )
        return done

    def _account(self, home):
        name = home.did.removeprefix("did:plc:")
        receiver = Receiver(f"{DIRECTORY}/{name}/events", str(self._world.directory / "token"))
        return AccountConfig(
            name,
            home.did,
            Credentials(home.handle, home.make_password(home.host), home.host),
            receiver if name == "hooked" else UNSET,
            AccountQuota(self._random.choice([2, 4, 16]), WINDOW_SECONDS),
            events=(*KINDS, "message") if self._world.messages else KINDS,
        )
