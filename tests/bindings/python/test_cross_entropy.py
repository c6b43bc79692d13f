import fuseprim as fp
import numpy as np
import pytest


@pytest.mark.parametrize("smoothing", [0, 0.25])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("shape", [(12, 33), (3, 7, 5, 4)])
def test_the_loss_and_its_gradient_are_pytorchs(lib, smoothing, is_weighted, shape):
    torch = pytest.importorskip("torch")
    random = np.random.default_rng(0)
    logits, rows = 4 * random.standard_normal(shape, np.float32), (shape[0], *shape[2:])
    labels = np.where(random.random(rows) < 0.3, -100, random.integers(shape[1], size=rows))
    dy, weight = random.standard_normal(rows, np.float32), random.random(shape[1], np.float32)
    leaf = torch.tensor(logits, requires_grad=True)
    expected = torch.nn.functional.cross_entropy(
        leaf,
        torch.tensor(labels),
        torch.tensor(weight) if is_weighted else None,
        reduction="none",
        label_smoothing=smoothing,
    )
    expected.backward(torch.tensor(dy))

    given = (lib.put(logits), lib.put(labels), -100, smoothing, lib.put(weight) if is_weighted else None)
    gradient, loss = fp.cross_entropy_backward(*given, axis=1, diff_dst=lib.put(dy), return_loss=True)
    for ours in (loss, fp.cross_entropy(*given, axis=1)):
        np.testing.assert_allclose(lib.get(ours), expected.detach(), rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(lib.get(gradient), leaf.grad, rtol=1e-5, atol=1e-6)


def test_narrow_logits_give_an_f32_loss_and_a_gradient_in_place(lib):
    logits, labels = lib.put(np.zeros((2, 4), np.float16)), lib.put(np.array([3, 0], np.int32))
    lib.check(fp.cross_entropy(logits, labels), np.full(2, np.log(4), np.float32), rtol=1e-6)
    assert fp.cross_entropy_backward(logits, labels, scales=4, out=logits) is logits
    lib.check(logits, np.array([[1, 1, 1, -3], [-3, 1, 1, 1]], np.float16))


def test_a_bad_label_is_named(lib):
    logits = lib.put(np.zeros((2, 4), np.float32))
    with pytest.raises(ValueError, match="-100 in labels is out of the range 0 to 3"):
        fp.synchronize(fp.cross_entropy(logits, lib.put(np.array([0, -100])), ignore_index=None))
