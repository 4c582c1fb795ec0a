"""Prints the seconds of one encrypted image for each count of cores: `MODEL_AS_JSON CORES...`.

It uses only public names, so it runs against any release.
"""

import json
import sys
import tempfile
import time
from typing import Any

import torch
from torch import nn

import polynas
from polynas import he

SHAPES = {"digits": (1, 8, 8), "cifar10": (3, 32, 32)}


def network_and_inputs(data: str, model: dict[str, Any]) -> tuple[nn.Module, torch.Tensor]:
    torch.manual_seed(0)
    network = polynas.build_model({"model": model}, data=data)
    inputs = torch.randn(16, *SHAPES[data])
    with torch.no_grad():
        for _ in range(30):  # settles BatchNorm's statistics
            network(inputs)
    return network.eval(), inputs


def main() -> None:
    network, inputs = network_and_inputs("cifar10", json.loads(sys.argv[1]))
    with tempfile.TemporaryDirectory() as folder:
        he.compile(network, inputs).save(folder)
        client = he.Client.keygen(folder, f"{folder}/keys")
        server = he.Server(folder, f"{folder}/keys/public")
    encrypted, seconds = client.encrypt(inputs[:1]), []
    for cores in map(int, sys.argv[2:]):
        started = time.perf_counter()
        result = server.run(encrypted, workers=cores)
        seconds.append(time.perf_counter() - started)
        found = torch.tensor(client.decrypt(result)).float()
        torch.testing.assert_close(found, network(inputs[:1]).detach(), atol=0.05, rtol=0)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
