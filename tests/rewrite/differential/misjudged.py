"""Small models, mostly static, that are dense with careless declarations and with layers that ONNX infers wrongly."""

from differential.models import activate, branch, pool, resize, warp
from differential.writer import F32, I64, Writer


def draw(seed):
    w = Writer(seed)
    w.dynamic, w.careless = w.pick(0, 0, 0.3), w.pick(0, 0.1, 0.3)
    x = w.input(w.noise((1, w.pick(1, 2), w.pick(5, 7, 10), w.pick(5, 10))), F32, "n.hw")
    outputs = []
    for _ in range(w.pick(2, 3, 4)):
        x = w.pick(resize, resize, pool, pool, activate, warp, warp, branch)(w, x)
        if w.chance(0.2):
            outputs.append(w.pick(x, w.op("Shape", x, shape=[4], dtype=I64)))
    return w.model(list(dict.fromkeys([x, *outputs]))), w
