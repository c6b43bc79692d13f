"""Host time: creating primitives, and calling them."""

from bench.row import Probe, Row, Target

_MS = 1000.0
_STREAMING = ("chain", "reduction", "softmax", "layer_norm")
_HEAVY = ("matmul", "convolution", "fft")
_MODELS = ("bert", "resnet")


def _row(name: str, probe: Probe, *targets: Target) -> Row:
    return Row("latency", name, probe, targets)


def _creation(prefix: str, function: str, subject: str, limit_us: float) -> Row:
    return _row(f"{prefix}_{subject}", Probe(function, subject), Target(plus_us=limit_us))


ROWS = [
    *(_creation("cold", "create_cold", subject, 300 * _MS) for subject in _STREAMING),
    *(_creation("cold", "create_cold", subject, 2000 * _MS) for subject in _HEAVY),
    *(_creation("disk", "create_from_disk", subject, 20 * _MS) for subject in _STREAMING),
    # No target: these may load a vendor library.
    *(_row(f"disk_{subject}", Probe("create_from_disk", subject)) for subject in _HEAVY),
    *(_creation("resize", "create_new_size", subject, 100) for subject in _STREAMING),
    _row("resize_matmul", Probe("create_new_size", "matmul")),
    _row("c_add", Probe("cuda_call", "add"), Target(("bare",), plus_us=1)),
    _row("c_matmul", Probe("cuda_call", "matmul"), Target(("bare",), plus_us=1)),
    _row("graph_step", Probe("graph_call", "step"), Target(("primitives",))),
    *(
        _row(f"graph_{name}_size", Probe("graph_call", f"{name}_size"), Target(plus_us=5 * _MS))
        for name in _MODELS
    ),
    _row("python_add", Probe("python_call", "add"), Target(plus_us=10)),
    _row("python_matmul", Probe("python_call", "matmul"), Target(plus_us=14)),
]
