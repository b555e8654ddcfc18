"""Non-maximum suppression. Overlaps are float32 whatever the boxes are."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings import heap
from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.heap import read, write
from lowerings.library_order import queue_ranks, sort_order
from lowerings.ordering import LAST, sort_key
from lowerings.registry import rule
from lowerings.slicing import at_most
from lowerings.stepwise import fixed
from lowerings.suppression import Overlaps, among, corners, greedy
from lowerings.types import Array, Padded, Static

_HARD = np.zeros((), np.float32)
_VACANT = np.array(-1, np.float32)
"""The score, and the class, of a slot that CombinedNonMaxSuppression has not filled."""


@rule("tf.NonMaxSuppression")
def non_max_suppression(
    boxes: Array, scores: Array, size: Static, *, ctx: Context, iou_threshold: float = 0.5
) -> Array | Padded:
    return non_max_suppression_v3(boxes, scores, size, np.array(iou_threshold, "f4"), None, ctx=ctx)


@rule("tf.NonMaxSuppressionV2", "tf.NonMaxSuppressionV3")
def non_max_suppression_v3(
    boxes: Array, scores: Array, size: Static, iou: Array, floor: Array | None, *, ctx: Context
) -> Array | Padded:
    floor = np.array(np.finfo(scores.dtype).min) if floor is None else floor
    return non_max_suppression_v5(boxes, scores, size, iou, floor, _HARD, ctx=ctx)[0]


@rule("tf.NonMaxSuppressionV4")
def non_max_suppression_v4(
    boxes: Array,
    scores: Array,
    size: Static,
    iou: Array,
    floor: Array,
    *,
    ctx: Context,
    pad_to_max_output_size: bool = False,
) -> list[Array | Padded]:
    operands = boxes, scores, size, iou, floor, _HARD
    indices, _, count = non_max_suppression_v5(
        *operands, ctx=ctx, pad_to_max_output_size=pad_to_max_output_size
    )
    return [indices, count]


@rule("tf.NonMaxSuppressionV5")
def non_max_suppression_v5(
    boxes: Array,
    scores: Array,
    size: Static,
    iou: Array,
    floor: Array,
    sigma: Array,
    *,
    ctx: Context,
    pad_to_max_output_size: bool = False,
) -> list[Array | Padded]:
    """A positive `sigma` lowers the scores of overlapping boxes, and `iou` then plays no part."""
    if boxes.shape[1:] != (4,) or scores.ndim != 1 or boxes.shape[0] != scores.shape[0]:
        raise Unsupported("the boxes must be [n, 4] and the scores [n].")
    ctx.require((iou >= 0) & (iou <= 1), "iou_threshold must be from 0 to 1.")
    ctx.require(sigma >= 0, "soft_nms_sigma must not be negative.")
    limit, is_hard = _limit(size, scores), isinstance(sigma, np.ndarray) and sigma == 0
    slots = (np if isinstance(limit, int) else jnp).zeros(limit, np.int32)
    indices, chosen, count = _select(boxes, scores, iou, floor, None if is_hard else sigma, slots)
    if pad_to_max_output_size:
        return [*(jnp.pad(y, (0, size.item() - limit)) for y in (indices, chosen)), count]
    return [Padded(indices, count), Padded(chosen, count), count]


@rule("tf.NonMaxSuppressionWithOverlaps")
def non_max_suppression_with_overlaps(
    overlaps: Array, scores: Array, size: Static, threshold: Array, floor: Array
) -> Padded:
    if scores.ndim != 1 or overlaps.shape != scores.shape * 2:
        raise Unsupported("the overlaps must be [n, n] and the scores [n].")
    columns, limit = lax.stop_gradient(overlaps.T), _limit(size, scores)
    return Padded(*_hard(lambda _, index: read(columns, index), scores, threshold, floor, limit))


@rule("tf.CombinedNonMaxSuppression")
def combined_non_max_suppression(
    boxes: Array,
    scores: Array,
    per_class: Static,
    total: Static,
    iou: Array,
    floor: Array,
    *,
    ctx: Context,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> list[Array]:
    if scores.ndim != 3 or boxes.shape[1:] not in [
        (scores.shape[1], q, 4) for q in (1, scores.shape[2])
    ]:
        raise Unsupported(
            "the scores must be [b, n, classes] and the boxes [b, n, 1 or classes, 4]."
        )
    (batch, n, classes), each, size = scores.shape, per_class.item(), total.item()
    ctx.require(at_most(1, each) & at_most(1, size), "the numbers of results must be positive.")
    ctx.require((iou >= 0) & (iou <= 1), "iou_threshold must be from 0 to 1.")
    size = jax.core.min_dim(size, each * classes) if pad_per_class else size
    each = jax.core.min_dim(each, n)
    if each * classes == 0 or size == 0:
        zeros = jnp.zeros((batch, size), np.float32)
        return [jnp.zeros((batch, size, 4), np.float32), zeros, zeros, jnp.zeros(batch, np.int32)]
    limit = jax.core.min_dim(size, each * classes)
    choose = heap.one_at_a_time(partial(_combined, per_class=each, limit=limit))
    indices, kinds, counts = jax.vmap(choose, (0, 0, None, None))(boxes, scores, iou, floor)

    images, valid = lax.iota(np.int32, batch)[:, None], lax.iota(np.int32, limit) < counts[:, None]
    real = valid & (kinds >= 0)
    found = jnp.asarray(boxes)[images, indices, kinds if boxes.shape[2] != 1 else 0]
    found = jnp.where(real[..., None], jnp.clip(found, 0, 1) if clip_boxes else found, 0)
    chosen = jnp.where(real, jnp.asarray(scores)[images, indices, kinds], _VACANT * valid)
    results = found, chosen, (kinds * valid).astype(np.float32)
    widths = [(0, 0), (0, size - limit), (0, 0)]
    return [*(jnp.pad(y, widths[: y.ndim]) for y in results), counts]


def _limit(size: np.ndarray, scores: Array) -> Any:
    if isinstance(size.item(), int) and size < 0:
        raise Unsupported(f"max_output_size is {size}, but must not be negative.")
    return jax.core.min_dim(size.item(), scores.shape[0])


def _keys(scores: Array, floor: Array) -> Array:
    return jnp.where(scores > floor, sort_key(scores), LAST)


@jax.jit
def _select(
    boxes: Array, scores: Array, iou: Array, floor: Array, sigma: Array | None, slots: Array
) -> tuple[Array, Array, Array]:
    """Detectors have one of these for each class, which can all share a trace and a compilation."""
    overlaps, limit = among(corners(boxes.astype(np.float32))), slots.shape[0]
    iou, floor = iou.astype(scores.dtype), floor.astype(scores.dtype)
    if limit == 0:
        return slots, jnp.zeros(0, scores.dtype), jnp.int32(0)
    if sigma is not None:
        return _soft(overlaps, fixed(scores), iou, floor, fixed(sigma), limit)
    indices, count = _hard(overlaps, scores, iou, floor, limit)
    return indices, jnp.where(lax.iota(np.int32, limit) < count, scores[indices], 0), count


def _hard(
    overlaps: Overlaps, scores: Array, threshold: Array, floor: Array, limit: int
) -> tuple[Array, Array]:
    chosen = greedy(overlaps, _keys(scores, floor)[None], threshold, limit, limit, strict=True)
    return chosen.boxes, chosen.size


def _soft(
    overlaps: Overlaps, scores: Array, iou: Array, floor: Array, sigma: Array, limit: int
) -> tuple[Array, Array, Array]:
    """TensorFlow decays a score only once it is the best, so a negative one keeps its rank."""
    rate = jnp.where(sigma > 0, -0.5 / jnp.asarray(sigma), 0)
    place = lax.iota(np.int32, scores.shape[0])

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        indices, chosen, count, current, keys = state
        index = jnp.min(jnp.where(keys == jnp.max(keys), place, place[-1]))
        indices, chosen = write(indices, count, index), write(chosen, count, read(current, index))
        shared = overlaps(jnp.int32(0), index)
        current *= jnp.exp((rate * shared * shared).astype(scores.dtype))
        dropped = (keys == LAST) | (place == index) | (sigma == 0) & (shared > iou)
        keys = jnp.where(dropped, LAST, _keys(jnp.minimum(current, scores), floor))
        return indices, chosen, count + 1, current, keys

    slots = jnp.zeros(limit, np.int32), jnp.zeros(limit, scores.dtype)
    start = *slots, jnp.int32(0), jnp.asarray(scores), _keys(scores, floor)
    return lax.while_loop(lambda s: (s[2] < limit) & (jnp.max(s[4]) > LAST), step, start)[:3]


def _combined(
    boxes: Array, scores: Array, iou: Array, floor: Array, *, per_class: int, limit: int
) -> tuple[Array, Array, Array]:
    """One image's boxes, classes and count.

    Taking the best of all classes at each step needs only `limit` steps. TensorFlow finishes each
    class and sorts the slots, vacant or not, which differs only at ties and scores of -1 or less.
    """
    boxes, keys = corners(boxes.swapaxes(0, 1)), _keys(scores.T, floor)
    overlaps, vacant = among(boxes[0] if boxes.shape[0] == 1 else boxes), sort_key(_VACANT)
    quick = greedy(overlaps, keys, iou, limit + 1, per_class, strict=True)
    best, valid = keys[quick.classes, quick.boxes], lax.iota(np.int32, limit + 1) < quick.size
    differs = quick.tied | jnp.any(valid[1:] & (best[1:] == best[:-1]))

    def one_class(kind: Array) -> tuple[Array, Array]:
        own = read(keys, kind)
        ranks = jnp.where(own > LAST, queue_ranks(own, own > LAST), LAST)
        chosen = greedy(
            lambda _, k: overlaps(kind, k), ranks[None], iou, per_class, per_class, True
        )
        return chosen.boxes, lax.iota(np.int32, per_class) < chosen.size

    def thorough() -> tuple[Array, Array, Array]:
        kinds = lax.iota(np.int32, keys.shape[0])
        indices, filled = lax.map(one_class, kinds)
        slots = jnp.where(filled, keys[kinds[:, None], indices], vacant)
        order = sort_order(~slots.ravel(), limit)
        classes = jnp.where(filled, kinds[:, None], -1).ravel()
        return indices.ravel()[order], classes[order], jnp.sum(filled, dtype=np.int32)

    indices, classes, count = lax.cond(
        differs | jnp.any(valid & (best <= vacant)),
        thorough,
        lambda: (quick.boxes[:limit], quick.classes[:limit], quick.size),
    )
    return indices, classes, jnp.minimum(count, jnp.asarray(limit, np.int32))
