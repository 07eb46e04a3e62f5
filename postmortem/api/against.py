"""A diagnosis, with what sets its job apart from a good run."""

from collections.abc import Sequence

from msgspec.structs import replace

from postmortem.analysis.views.against import compared
from postmortem.api.diagnose import diagnose
from postmortem.api.scratch import rereadable, scratch_folder
from postmortem.evidence.messages import messages_in
from postmortem.model.diagnosis import Diagnosis
from postmortem.model.errors import PostmortemError, UsageError


def diagnose_against(paths: Sequence[str], good_paths: Sequence[str], job: str | None) -> Diagnosis:
    if "-" in paths and "-" in good_paths:
        raise UsageError("only one of the two runs can come from standard input.")
    with scratch_folder() as scratch:
        inputs = [rereadable(path, scratch / str(index)) for index, path in enumerate((*paths, *good_paths))]
        mine, theirs = inputs[: len(paths)], inputs[len(paths) :]
        bad = diagnose(mine, job)
        try:
            good = diagnose(theirs)
        except PostmortemError as error:
            raise PostmortemError(f"in the run after --against, {error}") from error
        hosts = tuple(sorted({*bad.named_hosts, *good.named_hosts}))
        own, other = messages_in(mine, hosts), messages_in(theirs, hosts)
    against = compared(bad, good, (own.kinds, other.kinds), own.is_cut or other.is_cut)
    return replace(bad, against=against, named_hosts=hosts)
