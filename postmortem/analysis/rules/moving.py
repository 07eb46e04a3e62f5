"""A job that advances: healthy, or held back by a straggler or by compiling."""

from collections import Counter
from itertools import pairwise
from math import comb

from postmortem.analysis import claims, motion
from postmortem.analysis.activity import Activity, is_on_cpu
from postmortem.analysis.frames import location_of
from postmortem.analysis.looks import Look
from postmortem.analysis.position import turns
from postmortem.analysis.scene import Ruling, Scene
from postmortem.analysis.subjects import Subject
from postmortem.analysis.wording import at, counted, duration, plural, quote_stack, sentence, verb
from postmortem.model.diagnosis import Claim

_COMPILE_METRICS = ("UncachedCompile", "CompileTime", "Programs")
_LAGGING_SHARE = 0.6
_CHANCE = 0.002
"""How often a healthy job may look as if it had a straggler."""


def advances(scene: Scene) -> bool:
    """Whether the job as a whole moves: some rank does, and those that wait for others do not stay in one wait."""
    if not any(subject.moving for subject in scene.seen):
        return False
    if any(subject.frozen or subject.raised for subject in scene.seen):
        return False
    if scene.waiting:
        return all(subject.moving for subject in scene.waiting)
    working = [subject for subject in scene.seen if subject.activity.state not in ("finished", "gone")]
    return 2 * sum(subject.moving for subject in working) > len(working)


def moving_job(scene: Scene) -> Ruling | None:
    if not advances(scene):
        return None
    return _recompiling(scene) or _straggler(scene) or _healthy(scene)


def _compiles(subject: Subject) -> list[int]:
    """How many graphs its process compiled between each two looks."""
    counts = [motion.metrics(look.sample) for look in subject.looks]
    totals = [max(count.get(name, 0) for name in _COMPILE_METRICS) for count in counts if count]
    return [after - before for before, after in pairwise(totals)]


def _seen_compiling(subject: Subject) -> list[Look]:
    return [look for look, doing in zip(subject.looks, subject.history, strict=True) if doing.state == "compiling"]


def _keeps_compiling(subject: Subject) -> bool:
    seen = len(_seen_compiling(subject))
    could_show = sum(1 for look in subject.looks if look.native) or len(subject.looks)
    return seen > 0 and (sum(_compiles(subject)) >= 2 or (seen > 1 and 2 * seen >= could_show))


def _recompiling(scene: Scene) -> Ruling | None:
    culprits = [subject for subject in scene.seen if _keeps_compiling(subject)]
    counting = [subject for subject in scene.seen if sum(gain > 0 for gain in _compiles(subject)) >= 2]
    if not culprits and not counting:
        return None
    if not culprits:  # the count is the process's, which may hold several cores
        lagging = _stragglers(scene)
        alone = len({subject.rank.process for subject in counting}) == len(counting)
        culprits = counting if alone else [subject for subject in counting if subject in lagging]
    first = (culprits or counting)[0]
    look = next(reversed(_seen_compiling(first)), None) or _usual_look(first, first.looks)
    everyone = len(culprits) == len(scene.seen) > 1
    blamed = [] if everyone else culprits
    who = f"{sentence(scene.names(blamed))} {verb(len(blamed), 'keeps', 'keep')}" if blamed else "The job keeps"
    summary = f"{who} compiling, {at(location_of(look.frames))}."
    found = []
    if compiled := sum(_compiles(first)):
        text = f"Its process compiled {counted(compiled, 'new graph')} in {duration(scene.seconds or 0)}."
        summary += f" {text}"
        found.append(Claim(text, next((c.source for c in look.sample.counters), first.source)))
    if seen := _seen_compiling(first):
        text = f"{sentence(scene.names([first]))} was compiling in {len(seen)} of {len(first.looks)} samples."
        found.append(Claim(text, look.source or first.source, quote_stack(look.native_frames or look.frames)))
    confidence = scene.confidence(not compiled or not seen)
    return Ruling("slow", "compiling", confidence, summary, blamed, claims=found, location=location_of(look.frames))


def _waits(look: Look, doing: Activity) -> bool:
    if doing.state == "in-collective":
        return True
    return not doing.plain and doing.state != "unknown" and (doing.state != "running" and not is_on_cpu(look))


def _lagging_looks(scene: Scene) -> tuple[dict[Subject, list[Look]], int]:
    """For each rank, the looks at which it worked while most others waited; and how many looks there were."""
    subjects = [subject for subject in scene.seen if len(subject.looks) > 1]
    count = min((len(subject.looks) for subject in subjects), default=0)
    lagging: dict[Subject, list[Look]] = {}
    for index in range(-count, 0):
        working = [s for s in subjects if not _waits(s.looks[index], s.history[index])]
        if 2 * len(working) <= len(subjects):
            for subject in working:
                lagging.setdefault(subject, []).append(subject.looks[index])
    return lagging, count


def _usual_look(subject: Subject, looks: list[Look]) -> Look:
    places = Counter(location_of(look.frames) for look in looks)
    return max(reversed(looks), key=lambda look: places[location_of(look.frames)], default=subject.look)


def _stragglers(scene: Scene) -> dict[Subject, list[Look]]:
    lagging, count = _lagging_looks(scene)
    share = sum(map(len, lagging.values())) / max(1, count * len(scene.seen))
    return {
        subject: looks
        for subject, looks in lagging.items()
        if len(looks) >= max(3, _LAGGING_SHARE * count)
        and (
            _tail(count, len(looks), share) * len(scene.seen) < _CHANCE
            or _has_a_place_of_its_own(scene, subject, looks)
        )
    }


def _tail(trials: int, hits: int, chance: float) -> float:
    """The chance of so many hits or more."""
    return sum(comb(trials, n) * chance**n * (1 - chance) ** (trials - n) for n in range(hits, trials + 1))


def _has_a_place_of_its_own(scene: Scene, subject: Subject, looks: list[Look]) -> bool:
    """Whether it lags mostly at one line, where no peer was ever seen."""
    usual = location_of(_usual_look(subject, looks).frames)
    if sum(location_of(look.frames) == usual for look in looks) < max(3, _LAGGING_SHARE * len(subject.looks)):
        return False
    visitors = sum(any(location_of(look.frames) == usual for look in other.looks) for other in scene.seen[:512])
    return visitors <= max(1, len(scene.seen[:512]) // 4)


def _straggler(scene: Scene) -> Ruling | None:
    stragglers = _stragglers(scene)
    if not stragglers:
        return None
    culprits = list(stragglers)
    first = culprits[0]
    look = _usual_look(first, stragglers[first])
    doing = first.history[next(index for index, other in enumerate(first.looks) if other is look)]
    location = location_of(look.frames)
    seen = f"in {len(stragglers[first])} of {len(first.looks)} samples"
    summary = (
        f"The job advances, but {scene.names(culprits)} {verb(len(culprits), 'holds', 'hold')} it back: "
        f"{seen} the others waited while it was {at(location)}, {doing.phrase}."
    )
    text = f"{sentence(scene.names([first]))} was outside the collective {seen}, while most others waited in it."
    found = [Claim(text, look.source or first.source, quote_stack(look.frames)), *_advance(scene)]
    return Ruling(
        "slow", "slow", scene.confidence(len(first.looks) < 6), summary, culprits, claims=found, location=location
    )


def _advance(scene: Scene) -> list[Claim]:
    """A number that rose while we looked."""
    for subject in (subject for subject in scene.seen if subject.moving):
        first, last = subject.looks[0], subject.looks[-1]
        rises = [
            *(
                (f"{key[1]}", turns(first, scene.code).get(key), value)
                for key, value in turns(last, scene.code).items()
            ),
            *(
                (name, motion.metrics(first.sample).get(name), motion.metrics(last.sample).get(name))
                for name in ("ExecuteTime",)
            ),
            *(
                (f"the count of collectives in group {key[1]}", motion.sequence_numbers(first.sample).get(key), value)
                for key, value in motion.sequence_numbers(last.sample).items()
            ),
        ]
        for name, before, after in rises:
            if before is not None and after is not None and after != before:
                return [
                    Claim(f"On {scene.names([subject])}, {name} went from {before:,} to {after:,}.", subject.source)
                ]
    return []


def _healthy(scene: Scene) -> Ruling:
    moving = [subject for subject in scene.seen if subject.moving]
    still = [subject for subject in scene.seen if not subject.moving]
    numbers = _advance(scene)
    over = f" over {duration(scene.seconds)}" if scene.seconds else ""
    who = f"all {len(moving)} {plural(scene.noun, 2)}" if not still and len(moving) > 1 else scene.names(moving)
    summary = f"The job is advancing: {who} moved in {scene.samples} samples{over}, and none holds the others back."
    found = [*numbers, *claims.whereabouts(scene, moving), *claims.stillness(scene, still)]
    return Ruling("healthy", "none", scene.confidence(not numbers, bool(still)), summary, claims=found)
