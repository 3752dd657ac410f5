"""Trains a network to tell two spirals apart, and goes on from its checkpoint after an interruption.

farfit fit examples/pytorch/train.py --max-time 20s -- --epochs 2000
farfit resume pytorch/train
"""

import argparse
import os
import signal
import threading
from pathlib import Path

import torch
from torch import nn


def spirals(points: int, device: str) -> tuple[torch.Tensor, torch.Tensor]:
    noise = torch.randn(points, 2, generator=torch.Generator().manual_seed(0))
    labels = torch.arange(points) % 2
    radius = torch.linspace(0.2, 3, points)
    angle = 3 * radius + torch.pi * labels
    features = torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1) + 0.1 * noise
    return features.to(device), labels.to(device)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=30)
    epochs = parser.parse_args().epochs
    checkpoint = Path(os.environ.get("FARFIT_CHECKPOINT_DIR", ".")) / "checkpoint.pt"
    device = "cuda" if torch.cuda.is_available() else "cpu"

    torch.manual_seed(0)
    features, labels = spirals(4096, device)
    model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["epoch"]
        print(f"resuming after epoch {done}")

    # SIGTERM means that a preemption, the time limit or a cancel is near.
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())

    for epoch in range(done + 1, epochs + 1):
        # Seeded by the epoch, so that a resumed run sees the batches that an undisturbed one would.
        for batch in torch.randperm(len(labels), generator=torch.Generator().manual_seed(epoch)).split(128):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(features[batch]), labels[batch]).backward()
            optimizer.step()
        accuracy = (model(features).argmax(dim=1) == labels).float().mean().item()
        print(f"epoch {epoch} on {device}: accuracy {accuracy:.3f}")

        stop = stopping.is_set()
        if stop or epoch % 10 == 0:
            unfinished = checkpoint.with_suffix(".tmp")
            torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}, unfinished)
            unfinished.replace(checkpoint)
        if stop:
            print(f"saved after epoch {epoch}")
            return

    torch.save(model.cpu().state_dict(), Path(os.environ.get("FARFIT_OUTPUT_DIR", ".")) / "model.pt")


if __name__ == "__main__":
    main()
