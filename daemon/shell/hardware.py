"""All of the robot's devices, opened together: for the daemon, and for commissioning."""

import asyncio

from placecell.daemon.shell.ports import Emit, LaserPort, Port
from placecell.daemon.shell.threads import poll_compass
from placecell.drivers.base.process import BaseProcess
from placecell.drivers.compass.reader import CompassReader
from placecell.drivers.ports import Grant, PortAction
from placecell.drivers.settings import DeviceSettings
from placecell.drivers.types import STILL


class Hardware:
    def __init__(self, settings: DeviceSettings, emit: Emit) -> None:
        self._settings, self._emit = settings, emit
        self._moving = False
        self._base = BaseProcess(settings.base, emit)
        lasers = (LaserPort(f"laser{index}", laser.port, emit) for index, laser in enumerate(settings.lasers))
        self._lasers = {laser.name: laser for laser in lasers}

    def grant(self, grant: Grant) -> None:
        self._base.grant(grant)
        self._moving = grant.twist != STILL

    def act(self, action: PortAction) -> None:
        self._lasers[action.port].act(action)

    async def run(self) -> None:
        """Until it is cancelled, which stops the wheels first."""
        async with asyncio.TaskGroup() as group:
            for laser in self._lasers.values():
                group.create_task(laser.run())
            if gamepad := self._settings.gamepad:
                group.create_task(Port("gamepad", gamepad.port, self._emit).run())
            if compass := self._settings.compass:
                group.create_task(poll_compass(CompassReader(compass), self._emit, lambda: self._moving))
            try:
                await self._base.start()
                await asyncio.get_running_loop().create_future()
            finally:
                await self._base.close()
