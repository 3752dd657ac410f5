"""Trains a classifier on the handwritten digits that ship with scikit-learn."""

import argparse
import json
import os
from pathlib import Path

import joblib
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    epochs = parser.parse_args().epochs

    images, labels = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(images / 16, labels, random_state=0)
    model = MLPClassifier(hidden_layer_sizes=(64,), learning_rate_init=0.01, random_state=0)
    for epoch in range(1, epochs + 1):
        model.partial_fit(train_x, train_y, classes=range(10))
        print(f"epoch {epoch:2}  loss {model.loss_:.4f}  accuracy {model.score(test_x, test_y):.3f}")

    output = Path(os.environ.get("FARFIT_OUTPUT_DIR", "."))
    joblib.dump(model, output / "model.joblib")
    (output / "metrics.json").write_text(json.dumps({"accuracy": model.score(test_x, test_y)}))


if __name__ == "__main__":
    main()
