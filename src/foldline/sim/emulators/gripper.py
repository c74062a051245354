"""Serve a simulated gripper through the Robotiq and WSG-50 protocols, and its GelSight as an MJPEG stream."""

import asyncio

from foldline.sim.emulators.gripper_state import GripperState
from foldline.sim.emulators.robotiq import RobotiqEmulator
from foldline.sim.emulators.wsg import WsgEmulator
from foldline.sim.gripper import SimulatedGripper

_FRAME_HEADER = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"


class GripperEmulator(GripperState):
    """This class emulates the network interfaces of the simulated gripper `hand` and its tactile sensor."""

    def __init__(self, hand: SimulatedGripper) -> None:
        self._stream_clients: list[asyncio.StreamWriter] = []
        self.reset(hand)

    def reset(self, hand: SimulatedGripper) -> None:
        """Restore the power-on state of both protocol emulators, and attach them to the simulated gripper `hand`."""
        super().reset(hand)
        self.frozen = False
        # The centre and depth, in mm, of a calibration ball that an operator presses into the gel.
        self.ball_press: tuple[tuple[float, float], float] | None = None
        self.robotiq = RobotiqEmulator(self)
        self.wsg = WsgEmulator(self)

    def advance_tick(self, send_frame: bool) -> None:
        """Complete finished gripper commands. If `send_frame` is set, also send a tactile frame to each client."""
        self.robotiq.update_state()
        self.wsg.update_state()
        if send_frame and self._stream_clients and not self.frozen:
            frame = self.hand.read() if self.ball_press is None else self.hand.read_ball_press(*self.ball_press)
            for client in self._stream_clients:
                client.write(_FRAME_HEADER % len(frame) + frame + b"\r\n")

    async def serve_tactile_stream(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Read one HTTP request from `reader`, and stream tactile frames to `writer` as MJPEG until it disconnects."""
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=frame\r\n\r\n")
        self._stream_clients.append(writer)
        try:
            await reader.read()
        finally:
            self._stream_clients.remove(writer)

    async def serve_robotiq(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer one client's Robotiq requests from `reader` on `writer`, until it disconnects."""
        await self.robotiq.serve_connection(reader, writer)

    async def serve_wsg(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer one client's WSG-50 requests from `reader` on `writer`, until it disconnects."""
        await self.wsg.serve_connection(reader, writer)
