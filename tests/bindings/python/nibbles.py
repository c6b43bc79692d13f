"""4-bit values to and from bytes, in NumPy."""

import fuseprim as fp
import numpy as np

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6], np.float32)
VALUES = {
    "u4": np.arange(16),
    "s4": np.r_[0:8, -8:0],
    "f4_e2m1": np.r_[E2M1, -E2M1],
}


def codes(*shape, below=16, seed=0):
    return np.random.default_rng([seed, *shape]).integers(below, size=shape).astype(np.uint8)


def packed(codes):
    """Along the last axis."""
    even = np.pad(codes & 15, [(0, 0)] * (codes.ndim - 1) + [(0, codes.shape[-1] % 2)]).astype(np.uint8)
    return even[..., 0::2] | even[..., 1::2] << 4


def put(lib, codes, dtype):
    return fp.Nibbles(lib.put(packed(codes)), dtype, size=codes.shape[-1])


def get(lib, array):
    """The values of Nibbles, or of any array."""
    if not isinstance(array, fp.Nibbles):
        return lib.get(array)
    lines = np.moveaxis(lib.get(array.bytes), array.axis, -1)
    both = np.stack([lines & 15, lines >> 4], -1).reshape(*lines.shape[:-1], -1)
    return np.moveaxis(VALUES[array.dtype][both[..., : array.shape[array.axis]]], -1, array.axis)


def spread(parameters, groups, shape):
    """One for each element."""
    for axis, group in enumerate(groups, -len(groups)):
        parameters = np.repeat(parameters, group, axis).take(range(shape[axis]), axis)
    return parameters
