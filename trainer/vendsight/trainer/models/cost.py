"""What an architecture costs to run."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from vendsight.trainer.models.network import Network


def cost(network: Network, imgsz: int = 640) -> dict[str, float]:
    """Parameters and GFLOPs (two for each multiply-add) of the fused network on a square input."""
    fused = network.fused()
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        fused(torch.zeros(1, imgsz, imgsz, 3, dtype=torch.uint8))
    parameters = sum(parameter.numel() for parameter in fused.parameters())
    return {"parameters": parameters, "gflops": round(counter.get_total_flops() / 1e9, 2)}
