"""The `bench` fixture: the same blocking calls on emulated, local and remote boards."""

import asyncio
import math
from collections.abc import Callable, Coroutine, Iterable, Sequence
from itertools import combinations
from typing import Any
from uuid import uuid4

import pytest

from flycube_bus import bench as firmware
from flycube_bus import dictionary, frames
from flycube_bus.fields import Command
from flycube_hil.harness.conditions import Pair
from flycube_hil.harness.record import Measurement
from flycube_hil.harness.rig import Value
from flycube_hil.harness.session import Session
from flycube_payload.contacts import Contact, ContactPlan
from flycube_payload.errors import InputError
from flycube_payload.link.commander import Result
from flycube_payload.link.endpoint import Endpoint
from flycube_payload.link.objects import CHUNK_BYTES
from flycube_payload.store import Store

_COMMANDS = {command.name: command for command in (*dictionary.COMMANDS, *firmware.COMMANDS)}
_LOOK_S = 0.05
_RESET_S = 60.0


class Transfer:
    """An object on its way."""

    def __init__(self, bench: "Bench", sender: int, to: int, data: bytes, name: str) -> None:
        self._bench = bench
        self._sender, self._to, self._name, self._size = sender, to, name, len(data)
        self._outbox, self._inbox = bench.store(sender), bench.store(to)
        self._outbox.post([to], name, data)

    @property
    def delivered(self) -> bool:
        """Whether the sender has its acknowledgement."""
        return not self._outbox.undelivered(self._name)

    def wait(self, timeout_s: float | None = None) -> bytes:
        """The bytes that arrived. Fails the test if they do not."""
        if timeout_s is None:
            timeout_s = 60 + 10 * self._size / CHUNK_BYTES * self._bench.frame_s(self._sender)
        what = f"{self._size} bytes from node {self._sender} to reach node {self._to}"
        self._bench.wait_until(lambda: self.delivered, timeout_s, what)
        return self._inbox.incoming_data(self._sender, self._name)


class Bench:
    """Links are served, and time passes, only inside these methods: never use time.sleep."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._rig = session.rig
        self._conditions = session.conditions
        self._jobs = [self._rig.start(self._conditions.keep())]
        #: Each node's identity and flashed settings.
        self.boards = session.boards
        self.nodes = sorted(self.boards)
        self.key = self._rig.key
        self.may_transmit = self._rig.may_transmit

    def close(self) -> None:
        """Leave nothing behind that could disturb the next test."""
        try:
            for job in self._jobs:
                self._rig.stop(job)
        finally:
            for store in self._rig.stores.values():
                for outgoing in store.outgoing():
                    store.settle(outgoing.name, outgoing.recipients)
                for sender, transfer in store.partials():
                    store.drop_chunks(sender, transfer)
            self.run(self._conditions.clear())

    # Nodes

    def need(self, *nodes: int) -> None:
        """Skip the test unless the bench has these nodes."""
        if missing := sorted(set(nodes) - set(self.nodes)):
            pytest.skip(f"needs nodes {sorted(nodes)}, and the bench lacks {missing}")
        for node in self._rig.strangers.intersection(nodes):
            raise AssertionError(
                f"Node {node} has the wrong key: it answers, but was flashed with another."
            )

    def need_radio(self) -> None:
        """Skip the test unless the boards may transmit."""
        if not self.may_transmit:
            pytest.skip(
                "needs the radio: the bench file's [radio] must confirm the load "
                "(an antenna or a dummy load) and name frequency_khz"
            )

    @property
    def usable(self) -> list[int]:
        """The nodes that share the bench's key."""
        return list(self._conditions.nodes)

    def pair(self) -> Pair:
        """Two nodes for a test of the radio, the lower id first."""
        if len(self.usable) < 2:
            pytest.skip(f"needs two nodes, and the bench has {len(self.usable)}")
        self.need_radio()
        return self.usable[0], self.usable[1]

    def endpoint(self, node: int) -> Endpoint:
        self.need(node)
        return self._rig.endpoints[node]

    def store(self, node: int) -> Store:
        self.need(node)
        return self._rig.stores[node]

    def frame_s(self, node: int) -> float:
        """The airtime of a full frame at the node's home rate."""
        return self.endpoint(node).port.airtime_of_s(frames.MAX_BODY)

    # Time

    def run(self, main: Coroutine[Any, Any, Value]) -> Value:
        """Await a coroutine, such as one that uses `endpoint`."""
        return self._rig.run(main)

    def now_s(self) -> float:
        return self._rig.now_s()

    def wait(self, duration_s: float) -> None:
        self.run(asyncio.sleep(duration_s))

    def wait_until(self, condition: Callable[[], object], timeout_s: float, what: str) -> None:
        ends_s = self.now_s() + timeout_s
        while not condition():
            if self.now_s() >= ends_s:
                raise AssertionError(f"Waited {timeout_s:.0f} s in vain for {what}.")
            self.wait(_LOOK_S)

    # Commands and objects

    def attempt(
        self,
        node: int,
        command: str | Command,
        *args: Any,
        via: int | None = None,
        at_utc_s: int = 0,
        timeout_s: float = 30.0,
    ) -> Result:
        """Send a command over the node's USB port, or by radio from `via`, whatever comes of it."""
        self.need(node)
        if via not in (None, node):
            self.need_radio()
        commander = self.endpoint(node if via is None else via).commander
        declared = _COMMANDS.get(command) if isinstance(command, str) else command
        if declared is None:
            raise InputError(f"There is no command {command!r}. Choose: {', '.join(_COMMANDS)}.")
        return self._checked(commander.command(node, declared, args, at_utc_s, timeout_s))

    def command(
        self, node: int, command: str | Command, *args: Any, via: int | None = None
    ) -> dict[str, Any]:
        """The reply's values. Fails the test unless the command was done."""
        result = self.attempt(node, command, *args, via=via)
        if result.outcome != "done":
            name = command if isinstance(command, str) else command.name
            raise AssertionError(f"Node {node}: {name} was {result.outcome}: {result.reason}.")
        return result.values

    def telemetry(self, node: int, via: int | None = None) -> dict[str, Any]:
        return self.command(node, "telemetry", via=via)

    def send(self, sender: int, to: int, data: bytes) -> Transfer:
        self.need_radio()
        if sender == to:
            raise InputError(f"Node {sender} cannot send an object to itself.")
        return Transfer(self, sender, to, data, f"bench/{uuid4().hex[:8]}")

    def reset(self, *nodes: int) -> None:
        """Restart these boards together, and wait until they answer. Their hosts stay up."""
        before = {node: self.telemetry(node)["resets"] for node in nodes}
        for node in nodes:
            # The restart can cut off the answer, so the count of resets is the judge.
            self.attempt(node, "reset")
        for node in nodes:
            self.await_restart(node, before[node])

    def await_restart(self, node: int, resets: int) -> None:
        """Wait until the node's count of resets is no longer this, and restore its conditions."""

        def restarted() -> bool:
            result = self.attempt(node, "telemetry", timeout_s=2)
            return result.outcome == "done" and result.values["resets"] != resets

        self.wait_until(restarted, _RESET_S, f"node {node} to come back from a reset")
        self.run(self._conditions.renew(node))

    # The link

    def close_link(self, a: int, b: int) -> None:
        self.need(a, b)
        self.run(self._conditions.link(a, b, is_open=False))

    def open_link(self, a: int, b: int) -> None:
        self.need(a, b)
        self.run(self._conditions.link(a, b, is_open=True))

    def windows(self, a: int, b: int, spans_s: Iterable[tuple[float, float]]) -> None:
        """Open one link only in these spans, counted from now."""
        self.need(a, b)
        plan = ContactPlan(Contact(a, b, *span_s, math.inf) for span_s in spans_s)
        self._play(plan, [(a, b)], 0.0, 1.0)

    def follow(self, plan: ContactPlan, start_s: float = 0.0, speed: float = 1.0) -> None:
        """Open every link only in its contacts. Now is the plan's `start_s`."""
        if not speed > 0:
            raise InputError("speed must be above 0.")
        self._play(plan, list(combinations(self.usable, 2)), start_s, speed)

    def _play(self, plan: ContactPlan, pairs: Sequence[Pair], start_s: float, speed: float) -> None:
        self.run(self._conditions.show(plan, pairs, start_s))
        self._jobs.append(self._rig.start(self._conditions.play(plan, pairs, start_s, speed)))

    def lose(self, fraction: float, *nodes: int) -> None:
        """These nodes, or all, drop this fraction of the frames they hear, to the nearest 1%."""
        self._pace(nodes, loss_pct=round(100 * fraction))

    def cap_rate(self, bytes_per_s: int, *nodes: int) -> None:
        """These nodes, or all, send no more than this. 0 ends the cap."""
        self._pace(nodes, rate_cap_bytes_per_s=bytes_per_s)

    def set_gap(self, gap_ms: int, *nodes: int) -> None:
        """These nodes, or all, pause this long between frames. 0 means as flashed."""
        self._pace(nodes, gap_ms=gap_ms)

    def _pace(self, nodes: Sequence[int], **changes: int) -> None:
        self.need(*nodes)
        self._checked(self._conditions.pace(nodes or self.usable, **changes))

    def _checked(self, main: Coroutine[Any, Any, Value]) -> Value:
        try:
            return self.run(main)
        except ValueError as error:
            raise InputError(f"Bad argument: {error}.") from None

    # The report

    def measure(
        self,
        name: str,
        value: float,
        unit: str = "",
        low: float | None = None,
        high: float | None = None,
    ) -> None:
        """Put a value in the report, and fail the test if it is outside its limits."""
        measurement = Measurement(name, value, unit, low, high)
        self._session.case.measurements.append(measurement)
        if not measurement.passed:
            raise AssertionError(f"{measurement}; it must be {measurement.limits}.")

    def frames_sent(self, node: int) -> list[bytes]:
        """What the node's host has handed over for the air during this test."""
        frames_seen = self._session.case.frames
        return [seen.frame for host, snr, seen in frames_seen if host == node and snr is None]
