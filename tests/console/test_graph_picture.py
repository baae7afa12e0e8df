"""The picture of a graph."""

from itertools import combinations

import pytest

from tests.console.driving import ask, expect, new_thread, press
from tests.console.shapes import STEPS, WORKERS, all_graphs, go_on

LABELS = """(texts) => texts.map((text) => ({
  text: text.textContent,
  pixels: parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a,
  box: text.parentNode.querySelector("rect").getBoundingClientRect().toJSON(),
  own: text.getBoundingClientRect().toJSON(),
}))"""
THROUGH_NODES = """(picture) => [...picture.querySelectorAll(".edge .line")].filter((line) => {
  const at = (_, n) => line.getPointAtLength(line.getTotalLength() * (n + 1) / 31);
  const points = Array.from({ length: 30 }, at);
  const boxes = [...picture.querySelectorAll(".node > rect")];
  return boxes.some((box) => points.some((point) => box.isPointInFill(point)));
}).length"""


@pytest.fixture(scope="module")
def graphs():
    return all_graphs()


@pytest.fixture
def choose(own_tab):
    def open_graph(name, node):
        new_thread(own_tab)
        own_tab.locator("#graph-choice").select_option(name)
        expect(own_tab.locator(f"[data-node='{node}']")).to_be_attached()
        return own_tab

    go_on.clear()
    yield open_graph
    go_on.set()


def overlap(a, b):
    sides = (("left", "right"), ("top", "bottom"))
    return all(a[low] < b[high] and b[low] < a[high] for low, high in sides)


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("supervisor", [*WORKERS, "needs coder", "FINISH"]),
        ("chain", STEPS),
        ("tangle", ["stage_29", "阶段_3", "retry"]),
    ],
)
def test_every_label_is_whole_legible_and_clear_of_the_others(choose, name, texts):
    page = choose(name, texts[0])
    labels = page.locator(".graph text").evaluate_all(LABELS)
    assert {label["text"] for label in labels} >= set(texts)
    assert min(label["pixels"] for label in labels) >= 10.99
    assert all(label["own"]["width"] <= label["box"]["width"] for label in labels)
    assert not any(overlap(a["box"], b["box"]) for a, b in combinations(labels, 2))
    assert page.locator(".graph .frame svg").evaluate(THROUGH_NODES) == 0


def test_the_node_at_work_is_lit_and_brought_into_view(choose):
    page = choose("chain", STEPS[0])
    last = page.locator(f"[data-node='{STEPS[-1]}']")
    expect(last).not_to_be_in_viewport()
    ask(page, "Go")
    expect(last).to_contain_class("active")
    expect(last).to_be_in_viewport(ratio=0.99)


def test_the_larger_view_shows_a_wide_graph_whole(choose):
    page = choose("supervisor", "supervisor")
    press(page, "Larger view")
    for name in WORKERS:
        expect(page.locator(f"dialog [data-node='{name}']")).to_be_in_viewport(ratio=0.99)
    page.keyboard.press("Escape")
    expect(page.locator(".graph > .frame [data-node='supervisor']")).to_be_in_viewport()


def test_subgraphs_open_down_to_the_node_at_work(choose):
    page = choose("nested", "research_team")
    ask(page, "Go")
    expect(page.locator(".node.active")).to_have_attribute("data-node", "research_team")
    press(page, "research_team")
    page.get_by_role("button", name="review", exact=True).press("Enter")
    inner = page.locator("[data-node='research_team:review:sign_off']")
    expect(inner).to_contain_class("active")
    press(page, "research_team")
    expect(inner).to_have_count(0)
