"""Times the forward kernels beside stock ONNX Runtime, PyTorch, OpenVINO and ncnn (if installed), and a plain copy."""

from pathlib import Path

from benchmarks.cpu.comparison import compare
from benchmarks.support.report import make_parser
from benchmarks.support.workloads import WORKLOADS


def main() -> None:
    parser = make_parser(__doc__, seconds=2)
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the speed-ups, as in docs/images/kernels.png")
    arguments = parser.parse_args()
    if arguments.chart and arguments.ours_only:
        parser.error("--chart needs the peers, which --ours-only leaves out")
    report = compare(WORKLOADS, arguments)
    if arguments.chart:
        from benchmarks.cpu import chart

        chart.draw(report, arguments.chart)


if __name__ == "__main__":
    main()
