"""Times bilinear and bicubic Resize alone, beside stock ONNX Runtime, PyTorch, OpenVINO and a plain copy."""

import math

from benchmarks.cpu.comparison import compare
from benchmarks.support.report import Row, make_parser
from benchmarks.support.workloads import Resize

CASES = {
    "linear-features-x2": Resize((1, 64, 128, 128), (256, 256)),
    "linear-features-x2-corners": Resize((1, 256, 40, 40), (80, 80), corners=True),
    "linear-logits-x8": Resize((1, 19, 64, 128), (512, 1024), corners=True),
    "linear-flow-x4": Resize((1, 2, 270, 480), (1080, 1920)),
    "linear-frame-x1.5": Resize((1, 3, 720, 1280), (1080, 1920)),
    "linear-pooled-pyramid": Resize((1, 512, 6, 6), (60, 60)),
    "linear-masks-x2": Resize((100, 8, 14, 14), (28, 28)),
    "linear-frame-half": Resize((1, 3, 1080, 1920), (540, 960)),
    "linear-frame-to-input": Resize((1, 3, 1080, 1920), (224, 224)),
    "cubic-frame-x4": Resize((1, 3, 270, 480), (1080, 1920), mode="cubic"),
    "cubic-frame-x1.5": Resize((1, 3, 720, 1280), (1080, 1920), mode="cubic"),
    "cubic-features-x2-corners": Resize((1, 64, 64, 64), (128, 128), corners=True, mode="cubic"),
    "cubic-position-table": Resize((1, 384, 37, 37), (46, 62), mode="cubic"),
    "cubic-frame-to-input": Resize((1, 3, 1080, 1920), (384, 640), mode="cubic"),
}


def _meets_target(row: Row) -> bool:
    case = CASES[row["workload"]]
    if case.mode == "cubic":
        return min(row["PyTorch ms"], row["OpenVINO ms"] or math.inf) >= 3 * row["ortops ms"]
    grows = math.prod(case.size) > math.prod(case.x[2:])
    return row["speed-up"] >= (2 if grows else 1) or row["ortops ÷ copy"] <= 1.3


def main() -> None:
    arguments = make_parser(__doc__, seconds=1).parse_args()
    report = compare(CASES, arguments)
    if not arguments.ours_only:
        print("- Linear is meant to reach 2× when it grows and 1× otherwise, or to be within 1.3× of the copy.")
        print("- Cubic is meant to reach 3× PyTorch's and OpenVINO's speed.")
        print(f"- Below target: {', '.join(x['workload'] for x in report.rows if not _meets_target(x)) or 'none'}.")


if __name__ == "__main__":
    main()
