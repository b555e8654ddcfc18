"""Non-maximum suppression, hard and soft."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from lowerings import heap
from lowerings.context import Context
from lowerings.errors import Unsupported
from lowerings.heap import Items, read, write
from lowerings.ordering import LAST, sort_key, true_first
from lowerings.registry import rule
from lowerings.suppression import among, corners, greedy, overlap
from lowerings.types import Array, Static


@rule("tfl.non_max_suppression_v4")
def non_max_suppression_v4(
    boxes: Array,
    scores: Array,
    max_output_size: Static,
    iou_threshold: Array,
    score_threshold: Array,
    *,
    ctx: Context,
) -> list[Array]:
    sigma = np.zeros((), np.float32)
    indices, _, count = non_max_suppression_v5(
        boxes, scores, max_output_size, iou_threshold, score_threshold, sigma, ctx=ctx
    )
    return [indices, count]


@rule("tfl.non_max_suppression_v5")
def non_max_suppression_v5(
    boxes: Array,
    scores: Array,
    max_output_size: Static,
    iou_threshold: Array,
    score_threshold: Array,
    sigma: Array,
    *,
    ctx: Context,
) -> list[Array]:
    """A box that does not suppress itself, such as one with no area, is chosen again and again.

    Equal scores come in the order of LiteRT's priority queue. Running that queue is serial, so off
    the CPU it is done only after a tie has turned up, or for soft suppression.
    """
    size = max_output_size.item()
    if isinstance(size, int) and size < 0:
        raise Unsupported(f"max_output_size is {size}, but must not be negative.")
    if boxes.shape != (*scores.shape, 4) or scores.ndim != 1:
        raise Unsupported("the boxes must be [n, 4] and the scores [n].")
    ctx.require(~(sigma < 0), "sigma must not be negative")
    limit = jax.core.min_dim(size, scores.shape[0])
    if limit == 0:
        return [np.zeros(size, np.int32), np.zeros(size, np.float32), np.zeros((), np.int32)]
    boxes = corners(boxes)
    running, soft = scores > score_threshold, sigma > 0
    rate = jnp.where(soft, -0.5 / jnp.where(soft, sigma, 1), 0).astype(np.float32)

    serial = soft | (ctx.target.form == "cpu")
    keys = jnp.where(running & ~serial, sort_key(scores), LAST)
    quick = greedy(among(boxes), keys[None], iou_threshold, limit, limit, strict=False)
    serial = quick.tied | serial
    slots = jnp.zeros(limit, np.int32)
    queued = _queue(boxes, scores, running & serial, iou_threshold, score_threshold, rate, slots)
    count = jnp.where(serial, queued[1], quick.size)
    count = jnp.minimum(count, jnp.sum(running, dtype=np.int32))
    valid = lax.iota(np.int32, limit) < count
    indices = jnp.where(serial, queued[0], quick.boxes) * valid

    chosen = jnp.asarray(scores)[indices]
    if not isinstance(soft, np.bool_) or soft:
        shared = overlap(boxes[:, indices, None], boxes[:, None, indices])
        chosen *= jnp.exp(rate * jnp.sum(jnp.tril(shared * shared, -1), 1))
    padded = (jnp.pad(y, (0, size - limit)) for y in (indices, jnp.where(valid, chosen, 0)))
    return [*padded, count]


@heap.one_at_a_time
def _queue(
    boxes: Array,
    scores: Array,
    running: Array,
    iou_threshold: Array,
    score_threshold: Array,
    rate: Array,
    slots: Array,
) -> tuple[Array, Array]:
    """Fill `slots` with the chosen boxes, and count them.

    The best box leaves the queue to meet those chosen since it last left, the latest first. It is
    chosen if its score survives unchanged, and goes back in unless it was suppressed.
    """
    ids, total = true_first(running)
    rows = boxes.T

    candidates = Items(scores[ids], ids)

    def push(k: Array, queue: Items) -> Items:
        return heap.rise(queue, k, candidates.at(k))

    def ends(queue: Items, size: Array) -> tuple[Items, Items]:
        """Read a step ahead: XLA would copy the queue to read these after it has changed."""
        return queue.at(np.int32(0)), queue.at(size - 1)

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        queue, size, met, chosen, count, best, last = state
        size -= 1
        queue = heap.replace(queue, size, 0, last)
        box, since = read(rows, best.id), read(met, best.id)

        def meet(state: tuple[Any, ...]) -> tuple[Any, ...]:
            k, score, _ = state
            shared = overlap(box, read(rows, read(chosen, k)))
            score = jnp.where(rate < 0, score * jnp.exp(rate * shared * shared), score)
            return k - 1, score, ~(shared >= iou_threshold) & (score > score_threshold)

        start = count - 1, best.key, np.True_
        _, score, alive = lax.while_loop(lambda s: (s[0] >= since) & s[2], meet, start)
        wins = alive & (score == best.key)
        # A dropped box lands just past the end of the queue, and rises no further.
        queue = heap.rise(queue, size, Items(score, best.id), jnp.where(alive, 0, size))
        met, chosen = write(met, best.id, count), write(chosen, count, best.id)
        return queue, size + alive, met, chosen, count + wins, *ends(queue, size + alive)

    queue = heap.repeat(0, total, push, jax.tree.map(jnp.zeros_like, candidates))
    start = queue, total, jnp.zeros_like(ids), slots, jnp.int32(0), *ends(queue, total)
    wanted = jnp.minimum(total, jnp.asarray(slots.shape[0], np.int32))
    return lax.while_loop(lambda s: (s[1] > 0) & (s[4] < wanted), step, start)[3:5]
