"""The projects in examples/ train real models."""

import json
import subprocess

import pytest

from e2e.cli import ROOT, TOOLS, files_in

EXAMPLES = ROOT / "examples"


def test_the_readmes_first_command(farfit):
    log = farfit.run("fit", EXAMPLES / "digits/train.py", "--out", farfit.out).stdout
    assert "epoch 20" in log
    assert json.loads((farfit.out / "metrics.json").read_text())["accuracy"] > 0.9
    (python,) = farfit.home.glob("cache/envs/*/bin/python")
    check = "import joblib, sklearn.datasets as d; "
    check += "print(joblib.load('model.joblib').predict(d.load_digits().data[:5] / 16))"
    assert subprocess.check_output([python, "-c", check], cwd=farfit.out, text=True) == "[0 1 2 3 4]\n"


def test_the_notebook(farfit):
    assert "80 trees: accuracy 0.9" in farfit.run("fit", EXAMPLES / "notebook/wine.ipynb", "--out", farfit.out).stdout
    assert sorted(files_in(farfit.out)) == ["model.joblib", "wine.ipynb"]


def test_pytorch_resumes_to_the_weights_of_an_undisturbed_run(farfit):
    if not (TOOLS / "torch/.ready").exists():
        pytest.skip("installing PyTorch needs micromamba")
    farfit.env |= {"PATH": f"{TOOLS}/torch/bin:{farfit.env['PATH']}", "OMP_NUM_THREADS": "1"}
    job = farfit.start((EXAMPLES / "pytorch/train.py").read_text(), "--", "--epochs", "200", until="epoch 1 ")
    farfit.run("cancel", job)
    assert "saved after epoch" in farfit.log(job)
    assert "resuming after epoch" in farfit.run("resume", job, "--out", farfit.out).stdout
    farfit.run("fit", "train.py", "--out", farfit.root / "undisturbed", "--", "--epochs", "200")
    assert files_in(farfit.out)["model.pt"] == files_in(farfit.root / "undisturbed")["model.pt"]
