"""Runs the models that the check makes up."""

from __future__ import annotations

import dataclasses
from pathlib import Path

import onnx

from ortops._cli.errors import CommandError
from ortops._cli.session import Arrays, Runner, Session
from ortops.rewrite import optimize, restore


@dataclasses.dataclass(frozen=True)
class Bench:
    runner: Runner
    folder: Path  # holds the weights of the models that have external ones

    def load(self, model: onnx.ModelProto, title: str) -> Session:
        path = self.folder / "model.onnx"
        onnx.save(model, path, format="protobuf")
        return self.runner.load(path, title, sizes_first=True)

    def run_standard_form(self, model: onnx.ModelProto, title: str, feeds: Arrays) -> tuple[Session, Arrays]:
        try:
            standard = restore(optimize(model, fuse=False))
        except ValueError as error:
            raise CommandError(str(error)) from None
        session = self.load(standard, f"the standard form of {title}")
        return session, session.run(feeds)

    def run(self, model: onnx.ModelProto, title: str, feeds: Arrays) -> tuple[Session, Arrays]:
        """Runs a model as it is, or in its standard form if ONNX Runtime cannot."""
        try:
            session = self.load(model, title)
            return session, session.run(feeds)
        except CommandError:
            return self.run_standard_form(model, title, feeds)
