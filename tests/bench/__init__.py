"""Benchmarks of the release build, beside its peers. Run them with tests/bench/run."""
