"""Times whole pre- and post-processing graphs beside stock ONNX Runtime, Pillow, PyTorch and OpenCV."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime

import ortops
from benchmarks.rewrite import pipeline_graphs as graphs
from benchmarks.rewrite import pipeline_peers as peers
from benchmarks.support import harness
from benchmarks.support.report import Report, Row, describe_machine, make_parser, select

_PEERS = ("Pillow", "PyTorch", "OpenCV")
_OVER_PEER = 1.5


class Case(NamedTuple):
    build: Callable[[], graphs.Graph]
    over_stock: float  # the target
    peers: Callable[..., peers.Calls] | None = None


CASES = {
    "classifier": Case(graphs.classifier, 12, peers.classifier),
    "classifier_12mp": Case(partial(graphs.classifier, (3000, 4000)), 12, peers.classifier),
    "classifier_by_policy": Case(graphs.classifier_by_policy, 12, peers.classifier),
    "clip_bicubic": Case(
        partial(graphs.classifier, side=224, cubic=True), 12, partial(peers.classifier, side=224, mode="bicubic")
    ),
    "letterbox": Case(partial(graphs.letterbox, 1), 9, partial(peers.letterbox, antialias=True)),
    "letterbox_plain": Case(partial(graphs.letterbox, 0), 4, partial(peers.letterbox, antialias=False)),
    "torchvision_float": Case(partial(graphs.torchvision_float, "linear"), 5),
    "torchvision_float_bicubic": Case(partial(graphs.torchvision_float, "cubic"), 5),
    "frame_scaled": Case(graphs.frame_scaled, 7, peers.frame_scaled),
    "area_shrink": Case(graphs.area_shrink, 7, peers.area_shrink),
    "frame_normalized_first": Case(graphs.frame_normalized_first, 30, partial(peers.frame_scaled, order=-1)),
    "sam_masks": Case(graphs.sam_masks, 5, peers.sam_masks),
    "yolo_masks": Case(graphs.yolo_masks, 5, peers.yolo_masks),
    "matte_to_frame": Case(graphs.matte_to_frame, 5, peers.matte_to_frame),
    "instance_masks": Case(graphs.instance_masks, 9, peers.instance_masks),
    "foreground_probability": Case(graphs.foreground_probability, 25),
    "labels_nearest": Case(graphs.labels_nearest, 5, peers.labels_nearest),
    "quantized_scores": Case(graphs.quantized_scores, 3),
    "quantized_decoder": Case(graphs.quantized_decoder, 3),
}


def our_session(name: str, model: onnx.ModelProto, threads: int) -> ortops.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return ortops.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def _disagreement(ours: np.ndarray, stock: np.ndarray) -> str | None:
    """A mask may differ where a value lies within rounding of its threshold."""
    outliers = 0 if stock.dtype.kind == "f" else 1e-4
    return harness.disagreement(ours.astype(np.float32), stock.astype(np.float32), 1e-4, outliers)


def _measure(name: str, case: Case, arguments: argparse.Namespace) -> Row:
    model, feeds = case.build()
    sessions = {
        "stock": harness.make_session(model, arguments.threads),
        "ortops": our_session(name, model, arguments.threads),
    }
    stock, ours = (session.run(None, feeds)[0] for session in sessions.values())
    harness.require_agreement(name, _disagreement(ours, stock))
    calls = case.peers(*feeds.values()) if case.peers else {}
    if wrong := [peer for peer, call in calls.items() if (call().shape, call().dtype) != (stock.shape, stock.dtype)]:
        raise SystemExit(f"{name}: {wrong[0]} does another job")
    timers = {who: harness.timer(session.run, None, feeds) for who, session in sessions.items()}
    seconds = harness.race(timers | {peer: harness.timer(call) for peer, call in calls.items()}, arguments.seconds)
    row: Row = {"graph": name}
    row |= {f"{who} ms": 1e3 * seconds[who] if who in seconds else None for who in ("stock", *_PEERS, "ortops")}
    over_peer = min(seconds[peer] for peer in calls) / seconds["ortops"] if calls else None
    return row | {"over stock": seconds["stock"] / seconds["ortops"], "target": case.over_stock, "over peer": over_peer}


def main() -> None:
    arguments = make_parser(__doc__, seconds=2, peers=False).parse_args()
    harness.keep_freed_memory()
    harness.import_torch(arguments.threads)
    peers.cv2.setNumThreads(arguments.threads)
    report = Report(describe_machine(arguments.threads, ("pillow", "torch", "opencv-python-headless")), arguments.json)
    for name, case in select(CASES, arguments.names).items():
        report.add_row(_measure(name, case, arguments))
    short = [x["graph"] for x in report.rows if x["over stock"] < x["target"] or (x["over peer"] or 2) < _OVER_PEER]
    report.add_note(f"Below the target, or below {_OVER_PEER}× the fastest peer: {', '.join(short) or 'none'}.")
    report.finish()


if __name__ == "__main__":
    main()
