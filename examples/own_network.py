"""Search a network of your own in the place of the survival network.

Run it with `python examples/own_network.py`.
"""

import torch
from torch import nn

import dacmva


class Gated(nn.Module):
    """Any callable of (inputs, outputs, **options) that returns an `nn.Module` will do."""

    def __init__(self, inputs: int, outputs: int, hidden: int, gate: float) -> None:
        super().__init__()
        self.value, self.opening = nn.Linear(inputs, hidden), nn.Linear(inputs, hidden)
        self.head = nn.Sequential(nn.Dropout(gate), nn.Linear(hidden, outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.value(x) * self.opening(x).sigmoid())


# In a --space file, write `network: own_network:Gated`.
SPACE = {
    "survival": {
        "network": Gated,
        "options": {"hidden": [16, 32], "gate": {"low": 0.1, "high": 0.9}},
    }
}

if __name__ == "__main__":
    cohort = dacmva.simulate(patients=400, features_a=30, features_b=20).cohort
    options = {"mp": 70, "method": "cm-vae-ov", "budget": "quick", "epochs": 12, "trials": 3}
    results = dacmva.Study(cohort, "runs/own-network", space=SPACE, **options).run()
    print(dacmva.predict(results.models["70"], b=cohort.b.to_frame().head()))
