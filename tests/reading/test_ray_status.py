"""`ray status`, in the forms that Ray's own formatter gives."""

import pytest

from postmortem.parsers import ray_status

STATUS = """\
======== Autoscaler status: 2026-05-04 10:00:00.1 ========
Node status
---------------------------------------------------------------
Active:
 1 head
 2 gpu-workers
Idle:
 (no idle nodes)
Pending:
 10.0.0.9: gpu-workers, waiting
Recent failures:
 (no failures)

Resources
---------------------------------------------------------------
{usage}:
 3.0/64.0 CPU (1.0 used of 8.0 reserved in placement groups)
 0.0/8.0 GPU
 0B/23.10GiB memory

{demands}:
 {{'CPU': 1.0, 'memory': 1000000.0}}: 12+ pending tasks/actors (2+ using placement groups)
 {{'GPU': 4.0}} * 2, {{'GPU': 1.0, 'CPU': 2.0}} * 1 (PACK): 1+ pending placement groups
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("usage", "demands"), [("Usage", "Demands"), ("Total Usage", "Pending Demands")])
def test_what_is_asked_for_is_set_against_what_there_is(usage, demands, newline):
    text = STATUS.format(usage=usage, demands=demands).replace("\n", newline)
    [status] = ray_status.DOCUMENT.parse(text.encode(), "status.txt")

    assert (status.nodes, status.total, status.used) == (3, {"CPU": 64, "GPU": 8}, {"CPU": 10, "GPU": 0})
    assert [(each.resources, each.is_placement_group, status.cannot_hold(each)) for each in status.demands] == [
        ({"CPU": 1}, False, False),
        ({"GPU": 9, "CPU": 2}, True, True),
    ]
