"""Buses and their lanes.

A bus is an array of 32-bit words shaped [..., word, PE], the most significant word first. It may
have fewer than four words; the missing ones count as zero.
"""

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
UNSIGNED: dict[int, Any] = {8: np.uint8, 16: np.uint16, 32: np.uint32, 64: np.uint64}
SIGNED: dict[int, Any] = {8: np.int8, 16: np.int16, 32: np.int32, 64: np.int64}


def words(bus: Array, count: int) -> Array:
    """The first `count` words."""
    if bus.shape[-2] >= count:
        return bus[..., :count, :]
    padded = np.zeros((*bus.shape[:-2], count, bus.shape[-1]), np.uint32)
    padded[..., : bus.shape[-2], :] = bus
    return padded


def split(bus: Array, width: int, count: int) -> Array:
    """The first `count` lanes of `width` bits, as [..., lane, PE]."""
    bus = words(bus, -(-count * width // 32))
    if width == 32:
        return bus
    if width == 64:
        lanes = bus[..., 0::2, :].astype(np.uint64)
        lanes <<= 32
        lanes |= bus[..., 1::2, :]
        return lanes
    lanes = np.empty((*bus.shape[:-2], 2 * bus.shape[-2], bus.shape[-1]), np.uint16)
    lanes[..., 0::2, :], lanes[..., 1::2, :] = bus >> 16, bus
    return lanes[..., :count, :]


def join(lanes: Array, width: int) -> Array:
    """The words that hold these lanes, of which only the low `width` bits count."""
    if width == 32:
        return lanes.astype(np.uint32, copy=False)
    if width == 16:
        halves = lanes.astype(np.uint16, copy=False)
        return halves[..., 0::2, :].astype(np.uint32) << 16 | halves[..., 1::2, :]
    bus = np.empty((*lanes.shape[:-2], 2 * lanes.shape[-2], lanes.shape[-1]), np.uint32)
    bus[..., 0::2, :], bus[..., 1::2, :] = lanes >> 32, lanes
    return bus


def put(out: Array, bus: Array) -> None:
    """Stores `bus` at the top of `out`, with zeros below."""
    count = bus.shape[-2]
    out[..., :count, :] = bus
    if count < out.shape[-2]:
        out[..., count:, :] = 0


def integers(lanes: Array) -> Array:
    """Lanes as int64, in which field arithmetic cannot wrap. Doubles keep their bits."""
    return lanes.astype(np.int64)


def flag_bits(flags: Array, repeat: int) -> Array:
    """One flag per lane into four bits per PE: each lane fills `repeat` of them from the top."""
    bits = np.zeros(flags[..., :1, :].shape, np.uint32)
    for lane in range(flags.shape[-2]):
        pattern = np.uint32(((1 << repeat) - 1) << (4 - repeat * (lane + 1)))
        bits |= flags[..., lane : lane + 1, :] * pattern
    return bits
