import numpy as np
import pytest

import bridge
from tests.harness import (
    SPECIAL,
    B,
    Case,
    Dynamic,
    any_quantized,
    const,
    f32,
    given,
    pick,
    qi8,
    qi16,
    qi32,
    qu8,
    variable,
    verify,
    verify_run,
)

LSTM, SEQUENCE, BOTH = (
    "tfl.lstm",
    "tfl.unidirectional_sequence_lstm",
    "tfl.bidirectional_sequence_lstm",
)
ACTIVATIONS = ["NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"]
EXACT = {"exact": True, "grad": False}
FEATURES = {"cifg": True, "peepholes": True, "outputs": 3, "norm": True}


def floats(*shape):
    return const(f32[shape].within(-0.6, 0.6))


def hybrid(rng=None, type=qi8):
    """Makes 8-bit weights, each with a scale of its own."""
    rng = rng or np.random.default_rng(0)
    return lambda *shape: const(type(rng.uniform(0.002, 0.006))[shape])


def batch_of(x, time_major):
    return int(x.shape[1 if time_major else 0])


def gates(make, cifg):
    return [None if cifg else make(), make(), make(), make()]


def direction(inputs, cells, outputs, cifg, peepholes, w, peephole, bias, recurrent=None):
    """Operands 1 to 17 of an LSTM."""
    return [
        *gates(lambda: w(cells, inputs), cifg),
        *gates(recurrent or (lambda: w(cells, outputs or cells)), cifg),
        *(gates(lambda: peephole(cells), cifg)[:3] if peepholes else [None] * 3),
        *gates(lambda: bias(cells), cifg),
        *([w(outputs, cells), bias(outputs)] if outputs else [None] * 2),
    ]


def lstm(x, cells=4, outputs=0, cifg=False, peepholes=False, norm=False, w=floats, **options):
    """One step for an input with two axes, else a sequence. `outputs` asks for a projection."""
    options.setdefault("fused_activation_function", "TANH")
    batch = batch_of(x, options.get("time_major"))
    diagonal = (lambda: floats(cells)) if options.get("diagonal_recurrent_tensors") else None
    operands = direction(x.shape[-1], cells, outputs, cifg, peepholes, w, w, floats, diagonal)
    operands += [variable(f32[batch, outputs or cells]), variable(f32[batch, cells])]
    operands += gates(lambda: floats(cells), cifg) if norm else []
    return Case(LSTM if len(x.shape) == 2 else SEQUENCE, x, *operands, **options)


def bidirectional_lstm(x, auxiliary=None, linked=True, cifg=False, full=False, w=floats, **options):
    """`full` adds peepholes and projections."""
    options.setdefault("fused_activation_function", "TANH")
    batch, operands, states, extra = batch_of(x, options["time_major"]), [], [], []
    cells, outputs = 8, 3 * full
    for _ in range(2):
        operands += direction(x.shape[-1], cells, outputs, cifg, full, w, w, floats)
        states += [variable(f32[batch, outputs or cells]), variable(f32[batch, cells])]
        weights = auxiliary and linked and gates(lambda: w(cells, auxiliary.shape[-1]), cifg)
        extra += weights or [None] * 4
    out = [f32] * (2 - options.get("merge_outputs", False))
    return Case(BOTH, x, *operands, *states, auxiliary, *extra, out=out, **options)


def integer_lstm(
    rng, shape, cells=8, outputs=0, cifg=False, peepholes=False, norm=False, **options
):
    """With `narrow`, the form with 12 intermediates and 8-bit products."""
    narrow = options.pop("narrow", False)
    x, state = any_quantized(rng, span=(1, 8))[shape], any_quantized(rng, span=(1, 3))
    batch = batch_of(x, options.get("time_major"))

    def w(*shape):
        return const(qi8(any_quantized(rng, span=(0.3, 3)).scales)[shape])

    def w16(size):
        return const(any_quantized(rng, "int16", (0.5, 4))[size])

    def bias(size):
        return const(qi32(1e-4)[size].within(-9000, 9000))

    operands = direction(shape[-1], cells, outputs, cifg, peepholes, w, w16, bias)
    cell = qi16(2.0 ** (-15 if narrow else rng.integers(-15, -8)))
    operands += [variable(state[batch, outputs or cells]), variable(cell[batch, cells])]
    operands += gates(lambda: w16(cells), cifg) if norm else [None] * 4
    inner = [any_quantized(rng, "int16", (4, 60)) if norm else f32 for _ in range(4)]
    if narrow:
        inner = [t for sum in inner for t in (sum, any_quantized(rng), any_quantized(rng))]
    else:
        inner.append(any_quantized(rng, span=(1, 3)) if outputs else state)
    op, inner = LSTM if len(shape) == 2 else SEQUENCE, [t[0] for t in inner]
    return Case(op, x, *operands, out=state, intermediates=inner, **options)


def basic_lstm(x, w, bias, cell, cells=4, state=variable, **options):
    batch, inputs = x.shape
    sums = qi16(2**-12) if x.scales else f32
    return Case(
        LSTM,
        x,
        state(x.type[int(batch), cells]),
        const(w[4 * cells, inputs + cells]),
        const(bias[4 * cells]),
        state(cell[int(batch), cells]),
        out=[x.type, cell, x.type, sums],
        kernel_type="BASIC",
        fused_activation_function="TANH",
        **options,
    )


def rnn(x, units=5, w=floats, **options):
    op = "tfl.rnn" if len(x.shape) == 2 else "tfl.unidirectional_sequence_rnn"
    state = variable(f32[batch_of(x, options.get("time_major")), units])
    return Case(op, x, w(units, x.shape[-1]), w(units, units), floats(units), state, **options)


def bidirectional_rnn(x, auxiliary=None, linked=True, w=floats, **options):
    options.setdefault("fused_activation_function", "TANH")
    batch, operands, extra = batch_of(x, options.get("time_major")), [], []
    for units in 3, 5:
        state = variable(f32[batch, units])
        operands += [w(units, x.shape[-1]), w(units, units), floats(units), state]
        extra.append(w(units, auxiliary.shape[-1]) if auxiliary and linked else None)
    out = [f32] * (2 - options.get("merge_outputs", False))
    op = "tfl.bidirectional_sequence_rnn"
    return Case(op, x, *operands, auxiliary, *extra, out=out, **options)


def svdf(x, rank, units=3, memory=2, w=floats, bias=True, **options):
    filters = units * rank
    weights = w(filters, x.shape[1]), w(filters, memory), floats(units) if bias else None
    state = variable(f32[int(x.shape[0]), filters * memory])
    return Case("tfl.svdf", x, *weights, state, rank=rank, **options)


def integer_svdf(rng, batch, inputs, rank, units, memory):
    filters = units * rank
    return Case(
        "tfl.svdf",
        any_quantized(rng, span=(1, 8))[batch, inputs],
        const(any_quantized(rng, span=(0.3, 2))[filters, inputs]),
        const(any_quantized(rng, "int16", (4, 30))[filters, memory].within(-2000, 2000)),
        pick(rng, None, *[const(qi32(1e-7)[units].within(-(10**6), 10**6))] * 2),
        variable(any_quantized(rng, "int16", (4, 60))[batch, filters * memory]),
        out=any_quantized(rng, span=(2, 20)),
        rank=rank,
        fused_activation_function="RELU",
    )


def with_silence(shape):
    """An input in which one row, and all the rows at one index of the first axis, are zero."""
    x = np.random.default_rng(1).uniform(-1, 1, shape).astype(np.float32)
    x[1], x[0, 1] = 0, 0
    return given(x)


def seeded(seed):
    return np.random.default_rng(seed)


T = Dynamic(3)
CLIPS = {"cell_clip": 0.7, "proj_clip": 0.4}
NO_ACTIVATION = {"fused_activation_function": "NONE", "grad": False}
ASYMMETRIC = {"asymmetric_quantize_inputs": True, **EXACT}
Q7 = qu8(2**-7, 128)

CASES = [
    lstm(f32[1, 3], id="State"),
    lstm(f32[2, 3], 5, **FEATURES, **CLIPS, id="everything"),
    lstm(f32[B, 3], peepholes=True, fused_activation_function="RELU6"),
    lstm(f32[2, 3], w=lambda *shape: f32[shape], id="weights-as-inputs"),
    lstm(f32[B, T, 5]),
    lstm(f32[4, 2, 3], 6, 2, norm=True, peepholes=True, time_major=True, **CLIPS),
    lstm(f32[2, 4, 3], diagonal_recurrent_tensors=True, fused_activation_function="RELU_N1_TO_1"),
    lstm(with_silence((3, 2, 3)), time_major=True, **NO_ACTIVATION, id="none"),
    lstm(with_silence((3, 3, 2)), diagonal_recurrent_tensors=True, **NO_ACTIVATION, id="none"),
    lstm(f32[2, 20], 8, **FEATURES, **CLIPS, w=hybrid(), **EXACT, id="hybrid"),
    lstm(f32[B, T, 9], w=hybrid(), **ASYMMETRIC, id="hybrid"),
    lstm(f32[1, 4, 3], w=hybrid(type=qu8), diagonal_recurrent_tensors=True, **EXACT, id="uint8"),
    bidirectional_lstm(f32[T, B, 3], time_major=True, merge_outputs=True),
    bidirectional_lstm(f32[2, 3, 3], f32[2, 3, 2], full=True, time_major=False, **CLIPS),
    bidirectional_lstm(f32[3, 2, 3], f32[3, 2, 3], linked=False, cifg=True, time_major=True),
    bidirectional_lstm(with_silence((3, 2, 2)), f32[3, 2, 4], time_major=True, **NO_ACTIVATION),
    bidirectional_lstm(f32[1, 3, 5], w=hybrid(), time_major=False, merge_outputs=True, **EXACT),
    integer_lstm(seeded(1), (2, 5), 8, **FEATURES, **CLIPS),
    integer_lstm(seeded(2), (B, T, 6), cell_clip=10),
    integer_lstm(seeded(3), (T, B, 4), outputs=5, peepholes=True, time_major=True),
    integer_lstm(seeded(4), (B, 6), **FEATURES, narrow=True, id="8x8_8"),
    basic_lstm(f32[B, 3], f32, f32, f32, id="basic"),
    basic_lstm(f32[2, 3], f32, f32, f32, state=lambda t: t, id="basic-state-as-inputs"),
    basic_lstm(Q7[2, 5], qu8(0.01, 120), qi32(0.01 / 128), qi16(2**-11), id="basic"),
    rnn(f32[B, 3], fused_activation_function="TANH"),
    *(
        rnn(given(np.reshape(SPECIAL, (-1, 1)), f32), fused_activation_function=a, id=a)
        for a in ACTIVATIONS[:5]
    ),
    rnn(f32[2, 4, 3], fused_activation_function="SIGN_BIT"),
    rnn(f32[T, B, 3], time_major=True, fused_activation_function="RELU"),
    rnn(f32[2, 18], w=hybrid(), fused_activation_function="TANH", **EXACT, id="hybrid"),
    rnn(f32[2, 3, 7], w=hybrid(type=qu8), **ASYMMETRIC, id="hybrid"),
    bidirectional_rnn(f32[B, T, 3], merge_outputs=True),
    bidirectional_rnn(f32[2, 3, 4], f32[2, 3, 2]),
    bidirectional_rnn(f32[3, 2, 2], f32[3, 2, 4], time_major=True),
    bidirectional_rnn(f32[3, 2, 3], f32[3, 2, 3], linked=False, time_major=True),
    bidirectional_rnn(f32[2, 3, 3], f32[2, 3, 3], linked=False),
    bidirectional_rnn(f32[T, 2, 6], w=hybrid(), time_major=True, **EXACT, id="hybrid"),
    svdf(f32[B, 4], 2, fused_activation_function="RELU"),
    svdf(f32[1, 4], 1, memory=1, bias=False, fused_activation_function="TANH"),
    svdf(f32[2, 19], 3, memory=5, w=hybrid(), **EXACT, id="hybrid"),
    integer_svdf(seeded(5), 2, 7, 2, 4, 3),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_litert(case):
    verify(case)


def test_state_lasts_until_reset():
    case = lstm(given([[0.5, -1.0, 2.0]]))
    recording = case.record()
    model = bridge.load(recording.model)
    feed = {model.inputs[0].name: recording.inputs[0][0]}
    first, second = (next(iter(model.run(feed).values())) for _ in range(2))
    assert not np.allclose(first, second)
    np.testing.assert_allclose([first, second], [ys[0] for ys in recording.outputs[:2]], 1e-5)
    model.reset()
    np.testing.assert_array_equal(next(iter(model.run(feed).values())), first)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (
            rnn(f32[2, 3], w=lambda *shape: const(qi8([0.1, 0.2, 0.3, 0.4, 0.5])[shape])),
            "one scale",
        ),
        (rnn(f32[2, 3], w=hybrid(type=qi16)), "takes int8, uint8"),
        (integer_lstm(seeded(6), (1, 3), 4, outputs=5, peepholes=True), "more than its cells"),
        (integer_lstm(seeded(7), (1, 3), outputs=2, narrow=True), "needs layer norm"),
        (basic_lstm(Q7[1, 2], qu8(0.01, 120), qi32(1e-4), qi16(3e-4)), "no power of two"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refuses_what_litert_gives_no_meaning(case, reason):
    with pytest.raises(bridge.UnsupportedModel, match=reason):
        bridge.load(case.draft).lower()


def test_state_fixes_the_batch():
    case = rnn(f32[B, 3])
    x = np.ones((3, 3), np.float32)
    with pytest.raises(bridge.OracleFailed):
        case.answer([[x]])
    model = bridge.load(case.draft)
    with pytest.raises(bridge.UnsupportedModel, match="holds a batch of 2"):
        model.run({model.inputs[0].name: x})


def any_input(rng, rank):
    return (*rng.integers(1, 5, rank - 1).tolist(), pick(rng, 1, 3, 8, 20, 37))


def any_features(rng, cells):
    return {
        "cells": cells,
        "outputs": pick(rng, 0, cells, int(rng.integers(1, cells + 1))),
        "cifg": pick(rng, False, True),
        "peepholes": pick(rng, False, True),
        "norm": pick(rng, False, True),
        "cell_clip": pick(rng, 0, 0.6, 10),
        "proj_clip": pick(rng, 0, 0.3, 10),
    }


def any_layout(rng, rank):
    return {"time_major": pick(rng, False, True)} if rank == 3 else {}


def any_hybrid(rng):
    return {
        "w": hybrid(rng, pick(rng, qi8, qu8)),
        "asymmetric_quantize_inputs": pick(rng, False, True),
        "fused_activation_function": pick(rng, "TANH", "TANH", "TANH", *ACTIVATIONS),
    }


@pytest.mark.parametrize("rank", [2, 3])
def test_any_integer_lstm(draw, rank):
    features = any_features(draw, pick(draw, 1, 5, 16, 40))
    verify_run(integer_lstm(draw, any_input(draw, rank), **features, **any_layout(draw, rank)))


def test_any_lstm_with_8_bit_gates(draw):
    features = any_features(draw, pick(draw, 2, 5, 16, 40)) | {"norm": True, "narrow": True}
    verify_run(integer_lstm(draw, any_input(draw, 2), **features | {"outputs": pick(draw, 3, 24)}))


def test_any_basic_lstm(draw):
    w = any_quantized(draw, "uint8", (0.5, 8))
    bias = qi32(w.scales[0] / 128).within(-9000, 9000)
    verify_run(basic_lstm(Q7[any_input(draw, 2)], w, bias, qi16(2**-11), pick(draw, 1, 8, 21)))


def test_any_hybrid_lstm(draw):
    rank = pick(draw, 2, 3, 3)
    options = any_features(draw, pick(draw, 4, 16, 40)) | any_layout(draw, rank) | any_hybrid(draw)
    verify_run(lstm(f32[any_input(draw, rank)], **options, exact=True))


def test_any_hybrid_bidirectional_lstm(draw):
    x, options = f32[any_input(draw, 3)], any_layout(draw, 3) | any_hybrid(draw)
    linked, cifg, full, merge = (draw.random(4) < 0.5).tolist()
    auxiliary = f32[(*x.shape[:2], 6)] if linked else pick(draw, None, x)
    merge &= options["time_major"] or x.shape[0] == 1
    options |= {"merge_outputs": merge, "exact": True}
    verify_run(bidirectional_lstm(x, auxiliary, linked, cifg, full, **options))


def test_any_hybrid_rnn(draw):
    rank = pick(draw, 2, 3, 3)
    options = any_layout(draw, rank) | any_hybrid(draw)
    verify_run(rnn(f32[any_input(draw, rank)], pick(draw, 1, 7, 32), **options, exact=True))


def test_any_hybrid_bidirectional_rnn(draw):
    x, options = f32[any_input(draw, 3)], any_layout(draw, 3) | any_hybrid(draw)
    linked, merge = (draw.random(2) < 0.5).tolist()
    if options["time_major"] and not options["asymmetric_quantize_inputs"]:
        merge &= x.shape[1] == 1  # Otherwise LiteRT reads zero points that it never made.
    wider = f32[(*x.shape[:2], x.shape[2] + pick(draw, 0, 2))]
    auxiliary = wider if linked else pick(draw, None, x)
    verify_run(bidirectional_rnn(x, auxiliary, linked, merge_outputs=merge, **options, exact=True))


def test_any_hybrid_svdf(draw):
    sizes = draw.integers(1, [7, 9, 20]).tolist()
    verify_run(svdf(f32[any_input(draw, 2)], *sizes, **any_hybrid(draw), exact=True))


def test_any_integer_svdf(draw):
    verify_run(integer_svdf(draw, *any_input(draw, 2), *draw.integers(1, [4, 20, 9]).tolist()))
