import re
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from postmortem.model.diagnosis import Edge, Node
from postmortem.report.graph_layout import draw
from tests.report import made_up


def distance(box, x, y):
    return max(box.x - x, x - box.x - box.width, box.y - y, y - box.y - box.height)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=20, unique=True))
def test_boxes_stay_apart_and_each_arrow_runs_from_its_waiter_to_what_it_awaits(pairs):
    nodes = [Node(str(n), "ranks", f"rank {n}") for n in range(10)]
    drawing = draw(nodes, [Edge(str(one), str(other)) for one, other in pairs])
    boxes = {box.node.id: box for box in drawing.boxes}
    assert len(boxes) == len(nodes)
    assert all(
        0 < box.x < drawing.width - box.width and 0 < box.y < drawing.height - box.height for box in drawing.boxes
    )
    assert all(abs(a.x - b.x) > a.width or abs(a.y - b.y) > a.height for a, b in combinations(drawing.boxes, 2))
    assert len(drawing.arrows) == sum(one != other for one, other in pairs)
    for edge, path in drawing.arrows:
        numbers = list(map(int, re.findall(r"\d+", path)))
        assert 0 < distance(boxes[edge.waiter], *numbers[:2]) < 4
        assert 0 < distance(boxes[edge.awaited], *numbers[-2:]) < 4


def test_a_large_graph_keeps_the_culprit_and_what_leads_to_it():
    nodes = [Node(str(n), "ranks", f"rank {n}", blame="culprit" if n == 2999 else "victim") for n in range(3000)]
    drawing = draw(nodes, [Edge(str(n), str(n + 1), on_path=True) for n in range(2999)])
    assert [box.node.id for box in drawing.boxes][-2:] == ["2998", "2999"]
    assert drawing.left_out + len(drawing.boxes) == 3000


def test_a_cycle_is_drawn_whole():
    diagnosis = made_up.ring_of_waits(8)
    assert sum(arrow.edge.in_cycle for arrow in draw(diagnosis.nodes, diagnosis.edges).arrows) == 8
