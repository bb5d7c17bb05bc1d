"""The forms that each peer runs in: the fastest that were found, for each job and precision."""

from dataclasses import dataclass

from products import Products

ONNX_RUNTIME, TRACT, RTEN = "ONNX Runtime", "tract", "rten"
# For a single frame, quantising a layer of fewer weights makes it slower.
WIDE = 10_000
CHUNKS = (128, 256)


@dataclass(frozen=True)
class Form:
    """One way to run the student in a peer."""

    runtime: str
    products: Products
    # The frames of a call with a cached history, or none for a whole window without.
    frames: int | None = 1
    fused_attention: bool = False
    # For rten. The others always pack their weights.
    prepack: bool = False


def for_one_frame() -> list[Form]:
    # tract has a 4-bit kernel only for blocks of 32.
    blocks = {ONNX_RUNTIME: "int4/128", TRACT: "int4/32", RTEN: "int4/128"}
    return [
        Form(runtime, Products(numbers, WIDE), fused_attention=fused)
        for runtime, int4 in blocks.items()
        for numbers in ("f32", "int8", int4)
        for fused in ((False, True) if runtime == ONNX_RUNTIME else (False,))
    ]


def for_many_frames(frames: int | None) -> list[Form]:
    """Arithmetic is the limit here, so 4-bit weights are slower than int8."""
    return [
        form
        for numbers in ("f32", "int8")
        for form in (
            Form(ONNX_RUNTIME, Products(numbers), frames),
            Form(TRACT, Products(numbers), frames),
            # It packs the weights of a MatMul, but not of a Gemm.
            Form(RTEN, Products(numbers, WIDE, gemm=False), frames, prepack=True),
        )
    ]


STEP = for_one_frame()
WINDOW = for_many_frames(None)
RECORDING = [form for frames in CHUNKS for form in for_many_frames(frames)]
