"""Keeps the time since a job last made progress, at as little cost as the job allows. It pauses nothing."""

from __future__ import annotations

import contextlib
import os
import resource
import time
from collections import deque
from typing import Callable, NamedTuple

from postmortem.probe import memory
from postmortem.probe.look import Look, Looker
from postmortem.probe.parallel import side_by_side, within
from postmortem.probe.state import read_state
from postmortem.watch import frames
from postmortem.watch.family import LOADER_NAME, Family, Member
from postmortem.watch.glance import Glance, glance_at
from postmortem.watch.loops import Loops
from postmortem.watch.progress import Assessor, Change, Pace, counts_up, has_changed

LOOKS_OF_A_STALL = 3
_SHARE_OF_THE_HOST = 0.002
_LONGEST_TICK, _SHORTEST_TICK = 5.0, 0.3
_LONGEST_SPACING = 60.0
_SECONDS_FOR_A_LOOK = 20.0
_MOST_LOADERS = 4


class _Pulse(NamedTuple):
    member: Member
    counters: dict[str, int]
    vouched: float
    """When they were last known to be the job's steps."""


class Monitor:
    def __init__(self, family: Family, stall: float) -> None:
        self.looker = Looker(with_readings=True)
        self.pace = Pace.UNKNOWN
        self.still_looks = 0
        self._family, self._stall = family, stall
        self._assessor, self._loops = Assessor(), Loops()
        self._last_progress = self._last_round = self._began = time.monotonic()
        self._round_cost = 0.0
        self._glances: dict[Member, Glance] = {}
        self._pacer: _Pulse | None = None
        self._slow_steps: deque[float] = deque(maxlen=16)
        self._patience = stall
        self._hurries = False

    @property
    def still_seconds(self) -> float:
        return time.monotonic() - self._last_progress if self.still_looks else 0.0

    @property
    def is_still(self) -> bool:
        return self.pace in (Pace.WAITING, Pace.STILL) and self.still_looks >= LOOKS_OF_A_STALL

    @property
    def is_stalled(self) -> bool:
        """A wait of a length that the job has come out of twice lately is its step, run on a device."""
        usual = sorted(self._slow_steps)[-2] if len(self._slow_steps) > 1 else 0.0
        return self.is_still and self.still_seconds >= max(self._patience, 1.5 * usual)

    def seconds_to_next_check(self) -> float:
        if self.still_looks:
            return min(max(self._stall / 6, _SHORTEST_TICK), _LONGEST_TICK)
        young = (time.monotonic() - self._began) / 2
        affordable = _LONGEST_TICK if self._pacer else max(_LONGEST_TICK, min(young, self._affordable_spacing()))
        return max(_SHORTEST_TICK, min(self._stall / 2, affordable))

    def _affordable_spacing(self) -> float:
        """Between looks at every process."""
        return min(self._round_cost / _SHARE_OF_THE_HOST / len(os.sched_getaffinity(0)), _LONGEST_SPACING)

    def look_soon(self) -> None:
        """The next check looks at every process, with no delay."""
        self._pacer, self._hurries = None, True

    def restart_clock(self, more_patient: bool = False) -> None:
        self._last_progress, self.still_looks = time.monotonic(), 0
        self._patience *= 2 if more_patient else 1

    def check(self, awaited: Callable[[], bool]) -> None:
        """`awaited`: whether ranks on other hosts wait."""
        if self._pacer_has_stepped():
            self.pace = Pace.STEPPING
            self._assessor.stepped()
            if time.monotonic() - self._last_round > max(_LONGEST_TICK, self._affordable_spacing()):
                self._look_round(urgent=False)
            self._glances = {}
        elif not self._compare(awaited):
            return
        if self.pace is Pace.STEPPING:
            self._slow_steps.append(self.still_seconds if self.still_seconds < 4 * self._stall else 0.0)
            self._patience = self._stall
        if self.pace in (Pace.STEPPING, Pace.WORKING, Pace.UNKNOWN):
            self.restart_clock()
        else:
            self.still_looks = 1 if self.pace is Pace.PAUSING else self.still_looks + 1

    def _pacer_has_stepped(self) -> bool:
        """The counters of one rank speak for all, and take milliseconds to read."""
        before, self._pacer, now = self._pacer, None, time.monotonic()
        after = within(_SECONDS_FOR_A_LOOK, lambda: memory.pulse(before.member.pid)) if before else None
        if before and isinstance(after, dict):
            if has_changed(frames.SURE_COUNTER, before.counters, after):
                self._pacer = _Pulse(before.member, after, now)
            elif has_changed(frames.ANY_COUNTER, before.counters, after) and now < before.vouched + self._stall:
                self._pacer = before._replace(counters=after)
        return self._pacer is not None

    def _compare(self, awaited: Callable[[], bool]) -> bool:
        """False where there was nothing to compare with yet."""
        urgent, self._hurries = self._hurries or bool(self.still_looks), False
        before, self._glances = self._glances, self._look_round(urgent)
        changes = {
            member: Change(before[member], glance) for member, glance in self._glances.items() if member in before
        }
        if not before:
            if self.pace is Pace.STEPPING:
                self.pace, self.still_looks = Pace.STILL, 1
            return False
        if self._glances and all(glance.state.state == "T" for glance in self._glances.values()):
            self.pace = Pace.UNKNOWN  # it is suspended as a whole
            return True
        self.pace = self._assessor.assess(list(changes.values()), self.still_seconds, awaited())
        pacer = next((member for member, change in changes.items() if counts_up(change)), None)
        if pacer and self.pace is Pace.STEPPING:
            self._pacer = _Pulse(pacer, changes[pacer].after.look.pulse, time.monotonic())
        return True

    def _look_round(self, urgent: bool) -> dict[Member, Glance]:
        """Looks at every process, and keeps the looks for the journal. One that is not `urgent` yields to the job."""
        used, members = _cpu_used(), self._family.living()
        loaders = [member for member in members if member.process.name == LOADER_NAME]
        unread = set(loaders[_MOST_LOADERS:])

        def glance(member: Member) -> Glance | None:
            if not urgent:
                with contextlib.suppress(OSError):
                    os.nice(10 - os.nice(0))  # of this thread alone
            self._family.describe(member)
            if member in unread:
                return glance_at(Look(member.process, "seen", read_state(member.process)), self._loops)
            return glance_at(self.looker.look(member.process), self._loops)

        deadline = time.monotonic() + 3 * _SECONDS_FOR_A_LOOK
        answers = side_by_side(glance, members, 4 if urgent else 2, _SECONDS_FOR_A_LOOK, deadline)
        glances = {member: answer for member, answer in answers if isinstance(answer, Glance)}
        is_dying = self.is_still and any(member.ended and member.is_rank for member in members)
        for member, seen in glances.items() if not is_dying else ():
            earlier = member.looks[1 - LOOKS_OF_A_STALL :] if self.still_looks else []
            if seen.look.threads or not any(look.threads for look in member.looks):
                member.looks = [*earlier, seen.look]
        self._last_round, self._round_cost = time.monotonic(), _cpu_used() - used
        return glances


def _cpu_used() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)
