"""Drive one row through every way of running a model."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bridge
from lowerings import Padded
from tests.harness.compare import assert_matches
from tests.harness.text import compile_text

DEVICE = os.environ.get("BRIDGE_DEVICE", "cpu")
STEP = 2.0**-8
GRADIENT_BOUND = 1e-4


def verify(case):
    """`run`, the other devices' forms, lowered text, vmap and, for floats, grad."""
    if case.fails:
        return _failure(case)
    model, recording = _run(case)
    if case.run_only:
        with pytest.raises(bridge.UnsupportedModel):
            model.lower()
        return _map(case, model, recording)
    _forms(case, model, recording)
    _text(case, model, recording)
    wide = any(spec.dtype.name[-2:] in ("64", "28") for spec in (*model.inputs, *model.outputs))
    with jax.enable_x64(wide):
        _vmap(case, model, recording)
        if case.grad and hasattr(case, "gradients"):
            _grad_as_original(case, model, recording)
        elif case.grad:
            _grad(case, model, recording)
    return None


def verify_run(case):
    """`run` and the other devices' forms alone, for property tests."""
    _forms(case, *_run(case))


def _compare(case, what, got, want):
    for k, (a, b) in enumerate(zip(got, want, strict=True)):
        a = np.asarray(a.data)[: int(a.size)] if isinstance(a, Padded) else a
        assert_matches(a, b, case.bound, f"{what}, output {k}")


def _named(model, arrays):
    return {spec.name: x for spec, x in zip(model.inputs, arrays, strict=True)}


def _stacked(recording):
    return [np.stack(column) for column in zip(*recording.inputs, strict=True)]


def _independent(case, model, recording):
    """The answers when every sample starts from the initial state."""
    if not model.initial_state:
        return recording.outputs
    return [case.answer([xs])[0] for xs in recording.inputs]


def _run(case):
    recording = case.record()
    model = case.load(recording.model)
    for call, (xs, want) in enumerate(zip(recording.inputs, recording.outputs, strict=True)):
        _compare(case, f"run {call + 1}", model.run(_named(model, xs), DEVICE).values(), want)
    return model, recording


def _forms(case, model, recording):
    def traced(form, unbatched=False):
        program = model.program.in_form(form, unbatched)
        return jax.jit(lambda xs: program(xs, model.initial_state).outputs).trace(xs)

    xs = recording.inputs[0]
    with jax.enable_x64(True):
        seen = {str(traced("cpu", unbatched=True).jaxpr)}
        for form in ("cpu", "gpu", "tpu"):
            if (key := str((trace := traced(form)).jaxpr)) not in seen:
                seen.add(key)
                _compare(case, f"{form} form", trace.lower().compile()(xs), recording.outputs[0])


def _text(case, model, recording):
    state, count = list(model.initial_state.values()), len(model.outputs)
    text = model.lower()
    assert not case.is_dynamic or "tensor<?" in text or "x?" in text
    run = compile_text(text, [*recording.inputs[0], *state] if case.is_dynamic else None)
    for call, (xs, want) in enumerate(zip(recording.inputs, recording.outputs, strict=True)):
        results = run(*xs, *state)
        end = len(results) - len(state)
        outputs, sizes, state = results[:count], results[count:end], results[end:]
        if sizes:
            padded = [k for k, y in enumerate(_abstract(model, xs)) if isinstance(y, Padded)]
            for k, size in zip(padded, sizes, strict=True):
                outputs[k] = Padded(outputs[k], size)
        _compare(case, f"lowered text, call {call + 1}", outputs, want)


def _abstract(model, xs):
    with jax.enable_x64(True):
        return jax.eval_shape(lambda *xs: _listed(model, model(*xs)), *xs)


def _listed(model, outputs):
    return [outputs] if len(model.outputs) == 1 else list(outputs)


def _vmap(case, model, recording):
    if not model.inputs:
        return
    outputs = jax.tree.map(np.asarray, jax.jit(jax.vmap(model))(*_stacked(recording)))
    for k, want in enumerate(_independent(case, model, recording)):
        got = jax.tree.map(lambda y, k=k: y[k], outputs)
        _compare(case, f"vmap, sample {k}", _listed(model, got), want)


def _map(case, model, recording):
    outputs = model.map(_named(model, _stacked(recording))).values()
    for k, want in enumerate(_independent(case, model, recording)):
        _compare(case, f"map, sample {k}", [y[k] for y in outputs], want)


def _grad(case, model, recording):
    """Compare with the oracle's central difference, over the outputs that are smooth there."""
    xs, ys = recording.inputs[0], recording.outputs[0]
    moved = [k for k, x in enumerate(xs) if x.dtype in (np.float32, np.float64)]
    scored = [k for k, y in enumerate(ys) if y.dtype in (np.float32, np.float64)]
    tame = all(np.all(np.abs(x) < 1e4) for x in (*(xs[k] for k in moved), *(ys[k] for k in scored)))
    if not (moved and scored and tame):
        return
    rng = np.random.default_rng(case.seed)
    direction = {k: rng.uniform(-1, 1, xs[k].shape).astype(xs[k].dtype) for k in moved}

    def along(t, xs):
        return [x + t * direction[k] if k in direction else x for k, x in enumerate(xs)]

    below, above = (case.answer([[*map(np.asarray, along(t, xs))]])[0] for t in (-STEP, STEP))
    if any(len({below[k].shape, ys[k].shape, above[k].shape}) > 1 for k in scored):
        return
    weights, expected, scale = {}, 0, 0
    for k in scored:
        left, right = (ys[k] - below[k].astype(float)) / STEP, (above[k] - ys[k]) / STEP
        noise = 1e-6 * np.abs(ys[k]).max(initial=0) / STEP
        smooth = np.abs(left - right) <= 0.02 * np.abs(left + right) + noise
        weights[k] = np.where(smooth, rng.uniform(0.5, 1, ys[k].shape), 0).astype(ys[k].dtype)
        slopes = np.where(smooth, (left + right) / 2, 0) * weights[k]
        expected += slopes.sum()
        scale += 0.02 * np.linalg.norm(slopes) + noise * np.sqrt(slopes.size)

    def score(t, xs):
        outputs = _listed(model, model(*along(t, xs)))
        arrays = {k: jax.tree.leaves(outputs[k])[0] for k in scored}
        cut = {k: y[: len(weights[k])] if y.ndim else y for k, y in arrays.items()}
        return sum(jnp.sum(cut[k] * weights[k]) for k in scored)

    slope = jax.jit(jax.grad(score))(np.float32(0), xs)
    assert abs(slope - expected) <= scale, f"grad gives {slope}, but the oracle {expected}"


def _grad_as_original(case, model, recording):
    """Compare with the gradient that the original runtime gives, if it has one."""
    xs, rng = recording.inputs[0], np.random.default_rng(case.seed)
    weights = {
        k: rng.uniform(0.5, 1, y.shape).astype(y.dtype)
        for k, y in enumerate(recording.outputs[0])
        if y.dtype in (np.float32, np.float64)
    }
    if not (want := case.gradients(xs, weights)):
        return

    def score(moved):
        outputs = _listed(model, model(*(moved.get(k, x) for k, x in enumerate(xs))))
        arrays = {k: jax.tree.leaves(outputs[k])[0] for k in weights}
        cut = {k: y[: len(weights[k])] if y.ndim else y for k, y in arrays.items()}
        return sum(jnp.sum(cut[k] * weights[k]) for k in weights)

    got = jax.jit(jax.grad(score))({k: xs[k] for k in want})
    for k in want:  # Where TensorFlow's is not finite, nothing can use it.
        usable = np.isfinite(want[k])
        assert_matches(
            np.where(usable, got[k], 0), np.where(usable, want[k], 0), GRADIENT_BOUND, f"grad {k}"
        )


def _failure(case):
    calls = case.samples()
    with pytest.raises(bridge.OracleFailed):
        case.answer(calls[:1])
    model = case.load()
    with pytest.raises(case.refusal, match=case.fails):
        model.run(_named(model, calls[0]))
    with pytest.raises(case.refusal, match=case.fails):
        model.map(_named(model, [x[None] for x in calls[0]]))
