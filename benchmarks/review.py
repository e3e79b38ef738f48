"""How many actions a careful reviewer needs for a field's crops in the console, and how soon the next group shows."""

import argparse
import json
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from playwright.sync_api import sync_playwright

from vendsight.cli.simulation.fleet import running_fleet, wait_until
from vendsight.cli.simulation.reviewer import answer
from vendsight.core.bundle import Bundle
from vendsight.edge.cameras.sources import Frame
from vendsight.protos.v1.sample_pb2 import LABEL_KIND_NOT_A_PRODUCT, LABEL_KIND_UNCLEAR
from vendsight.server.config import ServerSettings
from vendsight.trainer.datasets.reader import read_dataset

WORDS = {LABEL_KIND_NOT_A_PRODUCT: "Not a product", LABEL_KIND_UNCLEAR: "Unclear"}
# From the key to the second frame after it, by when the next group has been painted.
TIMER = """window.waits = []; addEventListener("keydown", () => { const began = performance.now();
  requestAnimationFrame(() => requestAnimationFrame(() => waits.push(performance.now() - began))); }, true)"""


def give(page, wanted: str) -> int:
    """Answer for the picked crops, or the group. Typing a name in the search counts as one action."""
    if wanted in WORDS.values():
        page.keyboard.press(wanted[0].lower())
        return 1
    if wanted in (offered := page.locator("#choices bdi").all_inner_texts()):
        page.keyboard.press(str(offered.index(wanted) + 1))
        return 1
    page.keyboard.press("/")
    page.locator("#search input").fill(wanted)
    page.keyboard.press("Enter")
    return 2


def review(page, truth: dict[int, str]) -> int:
    actions = 0
    while (
        page.locator("#crops figure:visible, #finished:visible").first.wait_for() or page.locator("#desk").is_visible()
    ):
        numbers = page.locator("#crops figure").evaluate_all("figures => figures.map(f => Number(f.dataset.number))")
        usual = Counter(truth[number] for number in numbers).most_common(1)[0][0]
        for number in (number for number in numbers if truth[number] != usual):
            figure = page.locator(f"figure[data-number='{number}']")
            quick = figure.get_by_role("button", name=truth[number], exact=True)
            (quick if (at_hand := quick.count()) else figure.locator("svg")).click()
            actions += 1 if at_hand else 1 + give(page, truth[number])
        actions += give(page, usual)
    return actions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bundle", "data", "field"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    names = Bundle.open(options.bundle).manifest.names
    field = read_dataset(options.field).matched_to(names)
    scenes = [example.load() for example in field.splits["train"]]
    with tempfile.TemporaryDirectory() as scratch:
        settings = ServerSettings(home=scratch, listen="127.0.0.1:0", console={"listen": "127.0.0.1:0"})
        with running_fleet(settings, 2, 0) as fleet, sync_playwright() as playwright:
            fleet.operator.publish(options.bundle, options.data)
            fleet.wait_for_rollout()
            for number, scene in enumerate(scenes):
                fleet.cabinets[2 * number // len(scenes)].agent.process(Frame("", number, scene.image, True))
            assert all(cabinet.agent.flush() for cabinet in fleet.cabinets)
            fleet.trainer.teach_soon()
            wait_until(lambda: not fleet.operator.call("GetTeacher").has_work, "the teacher")
            truth = {}
            for stored in fleet.operator.each("samples"):
                scene = scenes[stored.sample.frame]
                label = answer(stored.sample, scene.xyxy, [field.names[class_id] for class_id in scene.class_id], names)
                truth[stored.number] = label.name or WORDS[label.kind]
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
                base_url=fleet.server.console
            )
            page.goto(f"/join/{fleet.server.home.users.first_invitation()}")
            page.get_by_label("Password").fill("the benchmark's")
            page.get_by_role("button").click()
            page.goto("/review")
            page.evaluate(TIMER)
            actions, waits = review(page, truth), sorted(page.evaluate("waits"))
            page.wait_for_timeout(500)
            labels = [stored.label for stored in fleet.operator.each("samples")]
    counts = {"crops": len(labels), "left_unlabelled": sum(not label.kind for label in labels), "actions": actions}
    timing = {"median_ms": round(waits[len(waits) // 2]), "slowest_ms": round(waits[-1])}
    print(
        json.dumps(
            counts | {"left_to_the_teacher": sum(label.model_labelled for label in labels), "next_group": timing}
        )
    )


if __name__ == "__main__":
    main()
