"""A long run: `cd tests/rewrite && python -m differential 0 50000`. With `--show`, it prints the models instead."""

import argparse
import collections
import gc
import importlib
import os

import onnx
import onnxruntime

from differential.comparison import FORMS, compare

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("first", type=int)
parser.add_argument("end", type=int)
parser.add_argument("--standard-every", type=int, default=1, metavar="N", help="try restore and portable on 1 in N")
parser.add_argument("--generator", default="models", help="the module of this package that draws the models")
parser.add_argument("--show", action="store_true")
arguments = parser.parse_args()
os.environ["ORTOPS_STRICT"] = "1"
draw = importlib.import_module(f"differential.{arguments.generator}").draw

gc.freeze()  # or the collector walks all imported modules again and again
gc.set_threshold(100_000)
onnxruntime.set_default_logger_severity(4)
counts = collections.Counter()
for seed in range(arguments.first, arguments.end):
    if arguments.show:
        print(onnx.printer.to_text(draw(seed)[0]))
        continue
    try:
        forms = [x for i, x in enumerate(FORMS) if (seed - i) % arguments.standard_every == 0]
        counts.update(compare(seed, forms, draw))
    except Exception as error:
        counts["findings"] += 1
        print(seed, type(error).__name__, " ".join(str(error).split())[:400], flush=True)
print(dict(counts.most_common()))
raise SystemExit(bool(counts["findings"]))
