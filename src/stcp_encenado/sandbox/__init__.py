"""Disposable installations around the fake client, for `van-simulacao`, the tests and the benchmark."""
