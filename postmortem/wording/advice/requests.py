"""What to do about an actor or a task that does not give what is awaited."""

from postmortem.model.faults import FaultKind
from postmortem.wording.advice.phrases import Advice

_TIME_LIMIT = "Give such a call a time limit, so that it fails and can be tried again."

ADVICE: Advice = {
    FaultKind.STUCK_TASK: ("Find out what holds {who} at {place}: all that waits for it stands still.", _TIME_LIMIT),
    FaultKind.TASK_ON_IO: (
        "Check the other end of the file or connection that {who} waits on at {place}.",
        _TIME_LIMIT,
    ),
    FaultKind.UNSET_EVENT: (
        "Find the code that should wake {who} at {place}. It may have returned early, raised, or not have started.",
        "Signal in a `finally` block, so that an error cannot skip it.",
    ),
    FaultKind.STARVED_TASK: (
        "Find out why nothing feeds {who} at {place}: its producer has ended, is held up, or was never started.",
        "Have a producer put an end marker in a `finally` block.",
    ),
    FaultKind.DEAD_TASK: (
        "Mend the error at {place}.",
        "Await that task together with those that it feeds, in `asyncio.gather` or a `TaskGroup`, so that its "
        "exception ends the job.",
    ),
    FaultKind.TASK_ON_LOCK: (
        "Find who holds the lock that {who} waits for at {place}. It may be itself, or code that raised and did not "
        "release it.",
    ),
    FaultKind.BLOCKED_LOOP: (
        "A coroutine must not block. At {place}, use the call's async form, or `await asyncio.to_thread(...)`.",
        "Then find out why that call takes so long.",
    ),
    FaultKind.WAIT_CYCLE: (
        "Break the cycle at {place}: pass what is needed as an argument, in place of calling back.",
        "A Ray actor runs one call at a time. If it must answer while it waits, raise its `max_concurrency`.",
    ),
    FaultKind.LOCK_CYCLE: ("Take these locks in the same order everywhere, beginning at {place}.",),
    FaultKind.NEVER_CALLED: (
        "Send the call to every {noun} before waiting for any{at}: `ray.get([worker.step.remote() for worker in "
        "workers])`.",
        "If it was sent, it has returned or raised before the collective. Wait for all the results together, so that "
        "its error shows.",
    ),
    FaultKind.UNSCHEDULABLE: (
        "Ask for less, or free or add the resources. `ray status` shows what is pending and what is taken.",
        "Each bundle must fit on one node. An actor keeps its share while it is idle, and a placement group while it "
        "is empty.",
    ),
    FaultKind.UNANSWERED: (
        "Collect from every node: `postmortem collect --ray`.",
        "`ray list tasks --filter state!=FINISHED` shows what each task waits for.",
    ),
    FaultKind.BUSY_TASK: ("Wait, or collect again later to see how far {who} has come.",),
    FaultKind.IDLE_SERVER: ("If a client waits all the same, its request has not arrived: look at the client's side.",),
}
