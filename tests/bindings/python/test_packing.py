from dataclasses import replace

import fuseprim as fp
import pytest
from libraries import integers


@pytest.mark.parametrize("columns", [3, 80])
def test_packed_weights_serve_any_rows_and_chain(lib, columns):
    x, w = integers(2, 9, 40), integers(columns, 40)
    packed = fp.pack_weights(fp.matmul, lib.put(x), lib.put(w).T)
    assert packed.shape == (40, columns)
    lib.check(fp.matmul(lib.put(x), packed), x @ w.T)
    lib.check(fp.matmul(lib.put(x[0, :1]), packed, post_ops=["abs"]), abs(x[0, :1] @ w.T))


def test_packed_weights_of_one_layout_share_a_cache_entry(lib):
    x = lib.put(integers(4, 40))
    first, second = (fp.pack_weights(fp.matmul, x, lib.put(integers(40, 80, seed=seed))) for seed in (1, 2))
    fp.matmul(x, first)
    misses = fp.cache_info().misses
    lib.check(fp.matmul(x, second), integers(4, 40) @ integers(40, 80, seed=2))
    assert fp.cache_info().misses == misses


def test_misused_packed_weights(lib):
    x, w = lib.put(integers(4, 40)), lib.put(integers(40, 80))
    packed = fp.pack_weights(fp.matmul, x, w)
    with pytest.raises(TypeError, match="only for the weights"):
        fp.matmul(packed, w.T)
    with pytest.raises(ValueError, match="dense bytes"):
        fp.matmul(x, replace(packed, data=packed.data[:8]))
    with pytest.raises(ValueError, match="40"):
        fp.pack_weights(fp.matmul, x[:, :7], w)
    with pytest.raises(TypeError, match="matmul or conv"):
        fp.pack_weights(lambda x, w: x, x, w)
