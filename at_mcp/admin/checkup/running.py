"""A checkup's steps. The command asks for one at a time, so that it can show its progress."""

import msgspec
from attrs import evolve, frozen
from twisted.logger import Logger

from at_mcp.accounts.call import OPERATOR, Call, Caller
from at_mcp.accounts.grants import Grant
from at_mcp.accounts.identity import IdentityService
from at_mcp.admin.checkup.checks import Check
from at_mcp.admin.checkup.reads import Inputs, read_tools, try_read
from at_mcp.admin.checkup.services import service_checks
from at_mcp.errors import CallError, Code
from at_mcp.inbound.hub import Inbound
from at_mcp.protocol.syntax import Json
from at_mcp.toolkit.invocation import Toolbox

LOGIN = "login"


@frozen
class Checkup:
    """The checkup of one account."""

    _toolbox: Toolbox
    _inbound: Inbound
    _identity: IdentityService
    _log = Logger()

    async def answer(self, step: str | None, inputs: Inputs) -> Json:
        """
        Without a step, the steps in order. With one, its `Check` and the inputs for the next.

        The inputs name accounts and records, so they are not for the report.
        """
        if step is None:
            reads = [tool.name for tool in read_tools(self._toolbox.catalogue)]
            return {"steps": [LOGIN, *reads, *service_checks(self._inbound)]}
        clock = self._identity.runtime.clock
        started = clock.seconds()
        try:
            check = await self._take(step, inputs)
        except CallError as error:
            check = Check.of_error(error)
        except Exception:
            self._log.failure("A step of a checkup failed unexpectedly.")
            check = Check("FAIL", code=Code.failed.name)
        if check.verdict != "skip":
            check = evolve(check, milliseconds=round((clock.seconds() - started) * 1000))
        return {"check": msgspec.to_builtins(check), "inputs": inputs}

    async def _take(self, step: str, inputs: Inputs) -> Check:
        identity, toolbox = self._identity, self._toolbox
        messages = identity.account.limits_under(identity.runtime.settings).messages != "off"
        grant = evolve(Grant.trusted(OPERATOR, "json"), scope="read", messages=messages)
        caller = Caller(grant)
        try:
            if step == LOGIN:
                await identity.run(caller, Call.ready)
                return Check("ok")
            if service := service_checks(self._inbound).get(step):
                return await identity.run(caller, service)
            return await try_read(toolbox, identity, caller, toolbox.catalogue.tools[step], inputs)
        finally:
            # Nobody is shown the answer, so no read position may move.
            caller.settle(False)
