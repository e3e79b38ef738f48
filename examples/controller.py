"""A cabinet controller in its smallest form: one sale, from unlocking to charging.

Run it beside an agent:  python examples/controller.py ~/.vendsight/edge/agent.sock ORDER-1
"""

import sys

from vendsight.edge.client import Cabinet


def sell(socket: str, order: str) -> None:
    with Cabinet(socket) as cabinet:
        # Open the visit first, so that the shelves are recorded before a hand can reach them.
        if marks := cabinet.open(order, "sale").marks:
            print(f"This sale will need a review: {marks[0].detail}")
        input("Door unlocked. Press Enter once it has closed.\n")
        basket = cabinet.close(order)  # after a crash or a timeout, call it again with the same id
    if not basket.charge:
        print("Held for review; the settled basket will come through the billing feed.")
        return
    for line in basket.lines:
        if line.taken:
            print(f"Charge {line.taken} x {line.sku or line.name}")


if __name__ == "__main__":
    sell(*sys.argv[1:])
