"""One step of each optimizer.

A formula takes the op's operands, with values in place of the variables, and gives the variables'
new values. Every operand but those and `grad` is a scalar.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import jax.numpy as jnp
from jax import Array as X
from jax import lax

from lowerings.context import Context, Ref
from lowerings.errors import Unsupported
from lowerings.registry import rule
from lowerings.tf.variables import require_shape
from lowerings.types import Array

New: TypeAlias = tuple[X, ...]
Formula: TypeAlias = Callable[..., New]


def optimizer(op: str) -> Callable[[Formula], Formula]:
    def register(formula: Formula) -> Formula:
        parameters = inspect.signature(formula).parameters.values()
        names = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
        options = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]

        @rule(op)
        def apply(
            *operands: Ref | Array,
            ctx: Context,
            use_locking: bool = False,
            use_nesterov: bool = False,
            update_slots: bool = True,
            multiply_linear_by_lr: bool = False,
        ) -> None:
            if len(operands) != len(names):
                raise Unsupported(f"it takes {len(names)} operands, but gets {len(operands)}.")
            flags = {
                "nesterov": use_nesterov,
                "slots": update_slots,
                "by_lr": multiply_linear_by_lr,
            }
            values: list[Any] = [ctx.read(x) if isinstance(x, Ref) else x for x in operands]
            for name, operand, x in zip(names, operands, values, strict=True):
                whole = name == "grad" or isinstance(operand, Ref)
                require_shape(ctx, x, values[0].shape if whole else ())
            values = [jnp.asarray(x).astype(values[0].dtype) for x in values]
            new = formula(*values, **{name: flags[name] for name in options})
            for variable, x in zip((x for x in operands if isinstance(x, Ref)), new, strict=True):
                ctx.write(variable, x)

        return formula

    return register


@optimizer("tf.ResourceApplyGradientDescent")
def gradient_descent(var: X, lr: X, grad: X) -> New:
    return (var - grad * lr,)


@optimizer("tf.ResourceApplyProximalGradientDescent")
def proximal_descent(var: X, lr: X, l1: X, l2: X, grad: X) -> New:
    return (_shrunk(var - grad * lr, jnp.where(l1 > 0, lr * l1, 0)) / (1 + l2 * lr),)


@optimizer("tf.ResourceApplyMomentum")
def momentum(var: X, accum: X, lr: X, grad: X, momentum: X, *, nesterov: bool) -> New:
    accum = accum * momentum + grad
    return var - (grad * lr + accum * momentum * lr if nesterov else accum * lr), accum


@optimizer("tf.ResourceApplyKerasMomentum")
def keras_momentum(var: X, accum: X, lr: X, grad: X, momentum: X, *, nesterov: bool) -> New:
    accum = accum * momentum - grad * lr
    return var + (accum * momentum - grad * lr if nesterov else accum), accum


@optimizer("tf.ResourceApplyAdagrad")
def adagrad(var: X, accum: X, lr: X, grad: X, *, slots: bool) -> New:
    accum = accum + grad * grad if slots else accum
    return var - grad * lr * lax.rsqrt(accum), accum


@optimizer("tf.ResourceApplyAdagradV2")
def adagrad_v2(var: X, accum: X, lr: X, epsilon: X, grad: X, *, slots: bool) -> New:
    accum = accum + grad * grad if slots else accum
    return var - grad * lr / (jnp.sqrt(accum) + epsilon), accum


@optimizer("tf.ResourceApplyProximalAdagrad")
def proximal_adagrad(var: X, accum: X, lr: X, l1: X, l2: X, grad: X) -> New:
    accum = accum + grad * grad
    return *proximal_descent(var, lr * lax.rsqrt(accum), l1, l2, grad), accum


@optimizer("tf.ResourceApplyAdagradDA")
def adagrad_dual(var: X, total: X, squares: X, grad: X, lr: X, l1: X, l2: X, step: X) -> New:
    total, squares = total + grad, squares + grad * grad
    pull = _shrunk(total, jnp.where(l1 > 0, step * l1, 0))
    return -lr * pull / (l2 * (step * lr) + jnp.sqrt(squares)), total, squares


@optimizer("tf.ResourceApplyAdadelta")
def adadelta(var: X, accum: X, moves: X, lr: X, rho: X, epsilon: X, grad: X) -> New:
    accum = accum * rho + grad * grad * (1 - rho)
    move = jnp.sqrt(moves + epsilon) * lax.rsqrt(accum + epsilon) * grad
    return var - move * lr, accum, moves * rho + move * move * (1 - rho)


@optimizer("tf.ResourceApplyRMSProp")
def rms_prop(var: X, ms: X, mom: X, lr: X, rho: X, momentum: X, epsilon: X, grad: X) -> New:
    ms = _averaged(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / jnp.sqrt(ms + epsilon)
    return var - mom, ms, mom


@optimizer("tf.ResourceApplyCenteredRMSProp")
def centered_rms(var: X, mg: X, ms: X, mom: X, lr: X, rho: X, momentum: X, eps: X, grad: X) -> New:
    mg, ms = _averaged(mg, grad, rho), _averaged(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / jnp.sqrt(ms - mg * mg + eps)
    return var - mom, mg, ms, mom


@optimizer("tf.ResourceApplyAdam")
def adam(
    var: X, m: X, v: X, b1_t: X, b2_t: X, lr: X, b1: X, b2: X, eps: X, grad: X, *, nesterov: bool
) -> New:
    m, v = _averaged(m, grad, b1), _averaged(v, grad * grad, b2)
    direction = grad * (1 - b1) + b1 * m if nesterov else m
    return var - direction * _adam_rate(lr, b1_t, b2_t) / (jnp.sqrt(v) + eps), m, v


@optimizer("tf.ResourceApplyAdamWithAmsgrad")
def amsgrad(
    var: X, m: X, v: X, peak: X, b1_t: X, b2_t: X, lr: X, b1: X, b2: X, eps: X, grad: X
) -> New:
    m, v = _averaged(m, grad, b1), _averaged(v, grad * grad, b2)
    peak = jnp.maximum(peak, v)
    return var - m * _adam_rate(lr, b1_t, b2_t) / (jnp.sqrt(peak) + eps), m, v, peak


@optimizer("tf.ResourceApplyAdaMax")
def adamax(var: X, m: X, v: X, b1_t: X, lr: X, b1: X, b2: X, eps: X, grad: X) -> New:
    m, v = _averaged(m, grad, b1), jnp.maximum(b2 * v, jnp.abs(grad))
    return var - lr / (1 - b1_t) * (m / (v + eps)), m, v


@optimizer("tf.ResourceApplyAddSign")
def add_sign(var: X, m: X, lr: X, alpha: X, decay: X, beta: X, grad: X) -> New:
    m = m * beta + grad * (1 - beta)
    return var - lr * (alpha + decay * jnp.sign(grad) * jnp.sign(m)) * grad, m


@optimizer("tf.ResourceApplyPowerSign")
def power_sign(var: X, m: X, lr: X, log_base: X, decay: X, beta: X, grad: X) -> New:
    m = m * beta + grad * (1 - beta)
    return var - lr * jnp.exp(log_base * decay * jnp.sign(grad) * jnp.sign(m)) * grad, m


@optimizer("tf.ResourceApplyFtrlV2")
def ftrl_v2(
    var: X, accum: X, linear: X, grad: X, lr: X, l1: X, l2: X, shrink: X, power: X, *, by_lr: bool
) -> New:
    """With `by_lr`, `linear` is kept multiplied by the learning rate, which may then be 0."""
    grown = accum + grad * grad
    old, new = (jnp.where(power == -0.5, jnp.sqrt(x), x**-power) for x in (accum, grown))
    times, over = (lr, 1) if by_lr else (1, lr)
    linear += (grad + 2 * shrink * var) * times - (new - old) / over * var
    var = -_shrunk(linear, l1 * times) / (new / over + 2 * l2 * times)
    return jnp.where(jnp.abs(linear) > l1 * times, var, 0), grown, linear


@optimizer("tf.ResourceApplyFtrl")
def ftrl(
    var: X, accum: X, linear: X, grad: X, lr: X, l1: X, l2: X, power: X, *, by_lr: bool
) -> New:
    return ftrl_v2(var, accum, linear, grad, lr, l1, l2, 0, power, by_lr=by_lr)


def _averaged(average: X, x: X, decay: X) -> X:
    return average + (x - average) * (1 - decay)


def _adam_rate(lr: X, beta1_power: X, beta2_power: X) -> X:
    return lr * jnp.sqrt(1 - beta2_power) / (1 - beta1_power)


def _shrunk(x: X, amount: X) -> X:
    """Moved towards 0, but not past it."""
    return jnp.sign(x) * jnp.maximum(jnp.abs(x) - amount, 0)
