"""A job that crashed of the network, or of something that the input does not show."""

from postmortem.analysis.crash import records, silence
from postmortem.analysis.crash.story import Conclusion, Story, as_whos, ranks_of
from postmortem.analysis.crash.words import brief, claim, names, reported, writers
from postmortem.analysis.wording import sentence


def broken_network(story: Story) -> Conclusion | None:
    """Recognises an error of the transport that came before any timeout."""
    waits = story.of("timeout")
    first_wait = story.first(waits) if waits else None
    errors = [event for event in story.of("transport") if not (first_wait and story.clock.precedes(first_wait, event))]
    errors.sort(key=lambda event: "vague" in event.facts)
    links = records.tied(records.records_of(story), "transport") if errors or waits else []
    if not (errors or links) or (
        not links and "vague" in errors[0].facts and silence.sole_silent_rank(story) is not None
    ):
        return None
    summary = f"The network failed first, and no rank is to blame. {brief((errors or links)[0].text)}"
    claims = [*claim(f"{writers(errors)} met an error of the transport.", errors), *reported("A link went down", links)]
    vague = not links and "vague" in errors[0].facts
    hosts = sorted({event.who.host for event in links if event.who.host})
    topics = ["nccl-error"] if vague else ["transport"]
    return Conclusion(
        "crash", "fabric", "low" if vague else "medium", summary, errors or links, [], [], claims, topics, None, hosts
    )


def quiet_death(story: Story) -> Conclusion | None:
    """Recognises the one rank that exited with an error and no word of why, while the others complain of it."""
    exits = [event for event in story.of("exit") if event.status and event.who.rank is not None]
    heard = ranks_of(story.victims)
    exits = [event for event in exits if event.who.rank not in heard]
    if (
        len(ranks_of(exits)) != 1
        or not heard
        or any(event.who.rank is None and event.frames for event in story.victims)
    ):
        return None
    # An uncaught exception gives status 1, and a victim's traceback may be missing from a part of a log.
    if exits[0].status == 1 and silence.sole_silent_rank(story) != exits[0].who.rank:
        return None
    if any(not story.clock.precedes(exits[0], event) for event in story.of("timeout", "startup")):
        return None
    summary = f"{sentence(writers(exits))} exited with status {exits[0].status}, and the input does not say why."
    summary += f" The errors of {names(as_whos(heard))} follow from that."
    claims = reported("The launcher says", exits)
    return Conclusion(
        "crash", "undetermined", "low", summary, exits, as_whos(ranks_of(exits)), [], claims, ["no-reason"]
    )


def lost_peer(story: Story) -> Conclusion | None:
    """Recognises ranks that lost a peer whose own end the input does not show."""
    lost = story.of("lost-peer")
    naming = [event for event in lost if event.named]
    if not lost or (story.of("timeout", "startup") and not naming):
        return None
    left = [event for event in story.of("finished") if event.who.rank is not None]
    heard = ranks_of(story.victims)
    left = [event for event in left if event.who.rank not in heard]
    silent = silence.sole_silent_rank(story)
    if left and not naming and 2 * len(ranks_of(left)) <= story.size and ranks_of(lost):
        summary = f"{sentence(writers(left))} finished and left while {writers(lost)} still needed it in a collective."
        claims = [*claim(f"{writers(left)} ended in order.", left), *claim(f"{writers(lost)} lost a peer.", lost)]
        return Conclusion(
            "crash", "early-exit", "medium", summary, left, as_whos(ranks_of(left)), [], claims, ["early-exit"]
        )
    dead = as_whos(set(story.first(naming).named) if naming else ())
    suspects = as_whos([silent] if silent is not None and not dead else ())
    summary = f"{sentence(writers(lost))} lost {names(dead, 'a peer')}, whose own failure is not in the input."
    summary += f" {sentence(names(suspects))} alone reports nothing." if suspects else ""
    claims = reported(f"{writers(lost)} lost a peer", naming or lost)
    return Conclusion("crash", "undetermined", "low", summary, [], dead, suspects, claims, ["lost-peer"])


def unexplained_exit(story: Story) -> Conclusion | None:
    """Recognises a launcher's report of a death, with no word of its reason."""
    events = [*story.of("exit", "relay", "aborted", "signal"), *(e for e in story.records if e.kind == "exit")]
    if not events:
        return None
    exits = [event for event in events if event.kind != "relay"]
    summary = "A process died, and the input does not say which or why."
    if any(event.topic == "broken-pool" for event in events):
        summary = "A worker of the pool died without raising: of a signal, or by exiting. The pool does not say which."
        ended = story.of("sigterm")
        summary += f" The SIGTERM of {writers(ended)} is the pool ending the rest." if ended else ""
    if ranks_of(exits):
        summary = f"{sentence(writers(exits))} failed, and the input does not say why, or whether another failed first."
    topics = [*(event.topic for event in events if event.kind == "relay"), "no-reason"]
    topics = ["broken-pool"] if "broken-pool" in topics else topics
    claims = reported("All that is told of the failure", exits or events)
    return Conclusion("crash", "undetermined", "low", summary, [], [], as_whos(ranks_of(exits)), claims, topics)
