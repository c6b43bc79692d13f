"""Small networks of each kind, in inference and in training."""

import fuseprim_torch
import torch
from comparison import (
    assert_same,
    check_gradients,
    check_inference,
    check_training,
    compiled,
    executed,
    heavy_operators_left,
    left,
    taken,
)
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
        )
        self.branch = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, groups=2, bias=False), nn.BatchNorm2d(8))
        self.head = nn.Linear(8, 5)
        for tensor in (*self.stem[1].parameters(), self.stem[1].running_mean, self.branch[1].running_var):
            nn.init.uniform_(tensor, 0.5, 2)

    def forward(self, x):
        x = self.stem(x)
        return self.head((self.branch(x) + x).relu().mean((2, 3)))


def encoder(device):
    return nn.TransformerEncoderLayer(16, 2, 32, dropout=0, activation="gelu").to(device)


def test_convolutions_take_batch_norm_and_stay_channels_last(device):
    model = Residual().to(device).eval()
    fast = check_inference(model, torch.randn(2, 3, 10, 10, device=device), options={"pack_weights": True})
    assert taken() == [
        "conv: convolution normalization relu",
        "pool: max_pool2d_with_indices",
        "conv: convolution normalization add relu",
        "reduce: mean",
        "matmul: addmm",
    ]
    assert "[2, 8, 4, 4] strides [128, 1, 32, 8]" in executed[-1]

    with torch.no_grad():
        for batch in (3, 7, 4):
            x = torch.randn(batch, 3, 10, 10, device=device)
            assert_same(fast(x), model(x))
    assert len(fuseprim_torch.reports()) == 2


def test_what_depends_on_strides_gets_eagers(device):
    def function(x, w):
        y = F.conv2d(x, w).relu()
        z = F.conv2d(y, w)
        return (
            y.view(2, -1),
            F.conv2d(z, w)[:, 1:].as_strided((4, 3), (5, 2), 1) * 2,
            z.sign().transpose(1, 3),
        )

    check_inference(function, torch.randn(2, 4, 6, 6, device=device), torch.randn(4, 4, 2, 2, device=device))


def test_a_saved_tensor_gets_eagers_strides_back(device):
    class ReadsStorage(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sum()

        @staticmethod
        def backward(ctx, gradient):
            [x] = ctx.saved_tensors
            return gradient * x.as_strided(x.shape, (1, 2, 3, 1))

    inputs = torch.randn(2, 4, 4, 4, device=device), torch.randn(4, 4, 2, 2, device=device)
    check_gradients(lambda x, w: ReadsStorage.apply(F.conv2d(x, w)), *inputs)


def test_training_a_convolutional_network(device):
    model = Residual().to(device)
    batch = torch.randn(6, 3, 10, 10, device=device), torch.randint(5, (6,), device=device)
    check_training(model, lambda run, batch: F.cross_entropy(run(batch[0]), batch[1]), [batch] * 5, 0.1, 1e-4)
    check_gradients(model, batch[0])
    assert any(step.startswith("batch_norm: normalization add relu") for step in taken("forward"))
    assert not heavy_operators_left()


def test_attention_inside_another_operator(device):
    check_gradients(encoder(device), torch.randn(5, 3, 16, device=device))
    assert {"attention: attention", "attention_backward: attention_backward"} <= set(taken())
    assert not heavy_operators_left()


def test_gradients_with_symbolic_sizes(device):
    model = nn.Sequential(nn.Conv2d(3, 4, 1, bias=False), nn.BatchNorm2d(4), nn.AvgPool2d(2)).to(device)
    batch = torch.randn(5, 3, 6, 6, device=device)
    check_gradients(model, batch, dynamic=True)


def test_autocast_and_checkpoints(device):
    def block(x, w):
        y = F.layer_norm(F.linear(x, w), (16,))
        return F.scaled_dot_product_attention(y, y, x, is_causal=True)

    def function(x, w):
        with torch.autocast(device, torch.bfloat16):
            return checkpoint(block, x, w, use_reentrant=False)

    check_gradients(
        function, torch.randn(2, 6, 16, device=device), torch.randn(16, 16, device=device), tolerance=0.04
    )
    assert not heavy_operators_left()


def test_a_learned_bias_of_attention_has_its_gradient(device):
    def function(q, k, table):
        return F.scaled_dot_product_attention(q, k, k, table.permute(2, 0, 1))

    q, k, table = (torch.randn(shape, device=device) for shape in ((2, 3, 5, 8), (2, 3, 7, 8), (5, 7, 3)))
    check_gradients(function, q, k, table)
    assert "attention_backward: attention_backward" in taken()
    assert not heavy_operators_left()


def test_attention_with_eagers_dropout_is_left(device):
    q = torch.randn(1, 2, 4, 8, device=device)
    compiled(lambda q: F.scaled_dot_product_attention(q, q, q, dropout_p=0.5), options={"dropout": "eager"})(
        q
    )
    assert any("dropout" in reason for reason in left().values())


def test_function_transforms_keep_pytorchs_normalization(device):
    def function(x):
        return torch.func.vmap(torch.func.grad(lambda row: (F.layer_norm(row, (4,)) * row).sum()))(x)

    check_inference(function, torch.randn(3, 4, device=device))
    assert "torch.func" in left()["aten.native_layer_norm"]


@torch.no_grad()
def test_a_cuda_graph_follows_inputs_and_weights(cuda):
    model, x = Residual().to(cuda).eval(), torch.randn(2, 3, 10, 10, device=cuda)
    fast, graph = compiled(model, options={"pack_weights": True}), torch.cuda.CUDAGraph()
    fast(x)
    with torch.cuda.graph(graph):
        y = fast(x)
    x.normal_()
    model.load_state_dict(Residual().state_dict())
    graph.replay()
    assert_same(y, model(x))


@torch.no_grad()
def test_work_goes_to_the_current_stream(cuda):
    model, x = encoder(cuda).eval(), torch.randn(5, 3, 16, device=cuda)
    fast, expected = check_inference(model, x), model(x * 2)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        y = fast(x.mul_(2))
    torch.cuda.synchronize()
    assert_same(y, expected)
