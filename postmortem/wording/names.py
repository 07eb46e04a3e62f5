"""How ranks are named, in a verdict and in every report."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from postmortem.model.common import ProcessIds
from postmortem.model.facts import Actor
from postmortem.wording.english import counted, number_ranges, plural

_MOST_RUNS = 6


def name_actors(actors: Iterable[Actor], noun: str) -> str:
    """Empty where nothing is known of any of them."""
    actors = list(actors)
    numbers = {actor.number for actor in actors if actor.number is not None and not (actor.title or actor.cores)}
    if len(numbers) == len(actors):
        return _numbered(numbers, noun, _MOST_RUNS)
    cores = [core for actor in actors for core in actor.cores or (actor,)]
    ranks = name_ranks({core.id: core.ids for core in cores if not core.title}, noun)
    return " and ".join(filter(None, (ranks, name_titled(core.title for core in dict.fromkeys(cores) if core.title))))


def name_titled(titles: Iterable[str], most: int = 3) -> str:
    """Such as "actor Learner.step and 4 of actor Env.step"."""
    counts = Counter(titles)
    shown = [title if count == 1 else f"{count:,} of {title}" for title, count in list(counts.items())[:most]]
    rest = sum(list(counts.values())[most:])
    *first, last = [*shown, f"{rest:,} more"] if rest else shown or [""]
    return " and ".join(filter(None, (", ".join(first), last)))


def name_ranks(ranks: Mapping[str, ProcessIds], noun: str, most: int = _MOST_RUNS) -> str:
    """Such as "ranks 0-4, 6", for ranks given by their ids. Those that have no number go by what else is known."""
    numbers = [who.rank for who in ranks.values() if who.rank is not None]
    others = {rank_id: who for rank_id, who in ranks.items() if who.rank is None and _unnumbered(rank_id, who)}
    return " and ".join(filter(None, (_numbered(numbers, noun, most), _all_unnumbered(others, noun, most))))


def _numbered(numbers: Collection[int], noun: str, most: int) -> str:
    return f"{noun if len(numbers) == 1 else plural(noun)} {number_ranges(numbers, most)}" if numbers else ""


def _all_unnumbered(ranks: Mapping[str, ProcessIds], noun: str, most: int) -> str:
    if len(ranks) < 2:
        return "".join(_unnumbered(rank_id, who) for rank_id, who in ranks.items())
    pids, hosts = {who.pid for who in ranks.values() if who.pid}, {_on_host(who) for who in ranks.values()}
    if len(pids) == len(ranks) and len(hosts) == 1:
        return f"pids {number_ranges(pids, most)}{hosts.pop()}"
    return counted(len(ranks), f"unnumbered {noun}")


def _on_host(who: ProcessIds) -> str:
    if who.host:
        return f" on {who.host}"
    return "" if who.node is None else f" on worker {who.node}"


def _unnumbered(rank_id: str, who: ProcessIds) -> str:
    thread = rank_id.partition(f"{who.pid}/")[2]
    pid = f"pid {who.pid}, thread {thread}" if thread.isdigit() else f"pid {who.pid}"
    if who.local_rank is not None:
        return f"local rank {who.local_rank}" + (f" ({pid})" if who.pid else "") + _on_host(who)
    if who.pid:
        return pid + _on_host(who)
    if who.task is not None:
        return f"task {who.task}{_on_host(who)}"
    return f"the process at {rank_id}" if ":" in rank_id else _on_host(who).removeprefix(" on ") or rank_id
