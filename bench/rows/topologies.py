"""Convolutions of published networks, beside cuDNN's fastest kernel."""

from __future__ import annotations

from dataclasses import replace

from bench.operations.convolution import Layer, convolution
from bench.problem import DENSE, channels_last
from bench.row import Row, Target


def _depthwise(batch: int, channels: int, side: int | tuple[int, ...], kernel: int, stride: int = 1) -> Layer:
    return Layer(batch, channels, side, channels, kernel, stride, channels)


def _upsampling(
    batch: int, channels: int, side: int | tuple[int, ...], filters: int, kernel: int = 2
) -> Layer:
    return Layer(batch, channels, side, filters, kernel, 2, padding=kernel // 2 - 1, transposed=True)


_NETWORKS = {
    "alexnet": [
        Layer(256, 3, 227, 96, 11, 4, padding=0),
        Layer(256, 96, 27, 256, 5, groups=2),
        Layer(256, 256, 13, 384, 3),
        Layer(256, 384, 13, 256, 3, groups=2),
    ],
    "vgg": [
        Layer(64, wide, side, wider, 3)
        for wide, side, wider in ((3, 224, 64), (64, 112, 128), (512, 14, 512))
    ],
    "googlenet": [
        Layer(96, 64, 56, 192, 3),
        Layer(96, 192, 28, 16, 1),
        Layer(96, 16, 28, 32, 5),
        Layer(96, 96, 14, 208, 3),
        Layer(96, 24, 14, 64, 5),
        Layer(96, 528, 14, 160, 1),
        Layer(96, 48, 7, 128, 5),
    ],
    "inception_v3": [
        Layer(22, 3, 299, 32, 3, 2, padding=0),
        Layer(22, 32, 149, 32, 3, padding=0),
        Layer(22, 80, 73, 192, 3, padding=0),
        Layer(22, 48, 35, 64, 5),
        Layer(22, 288, 35, 384, 3, 2, padding=0),
        Layer(22, 160, 17, 160, (1, 7)),
        Layer(22, 160, 17, 192, (7, 1)),
        Layer(22, 448, 8, 384, 3),
        Layer(22, 384, 8, 384, (3, 1)),
    ],
    "densenet": [
        Layer(32, 128, 56, 32, 3),
        Layer(32, 416, 28, 128, 1),
        Layer(32, 128, 14, 32, 3),
        Layer(32, 992, 7, 128, 1),
    ],
    "resnext": [
        Layer(128, channels, side, channels, 3, stride, 32)
        for channels, side, stride in ((128, 56, 1), (256, 56, 2), (512, 14, 1), (1024, 14, 1), (2048, 7, 1))
    ],
    "shufflenet": [Layer(64, 240, 28, 60, 1, groups=3), Layer(64, 58, 28, 58, 1), _depthwise(64, 116, 14, 3)],
    "efficientnet": [
        _depthwise(32, 144, 56, 5, 2),
        _depthwise(32, 672, 14, 5),
        Layer(32, 672, 1, 28, 1),
        Layer(32, 1152, 7, 320, 1),
    ],
    "convnext": [
        Layer(64, 3, 224, 96, 4, 4, padding=0),
        _depthwise(64, 96, 56, 7),
        _depthwise(64, 384, 14, 7),
    ],
    "vit": [Layer(32, 3, 224, 768, 16, 16, padding=0), Layer(4, 3, 336, 1024, 14, 14, padding=0)],
    "yolo": [
        Layer(16, 3, 416, 32, 3),
        Layer(16, 32, 416, 64, 3, 2),
        Layer(16, 128, 52, 256, 3),
        Layer(16, 1024, 13, 255, 1),
        Layer(1, 12, 320, 32, 3),
        Layer(1, 512, 13, 1024, 3),
    ],
    "ssd": [
        Layer(1, 3, 1200, 64, 7, 2),
        Layer(1, 256, 150, 256, 3),
        Layer(1, 256, 150, 324, 3, 3),
        Layer(32, 512, 19, 1024, 3, dilation=6),
        Layer(32, 512, 38, 16, 3),
        Layer(32, 128, 3, 256, 3, padding=0),
    ],
    "mask_rcnn": [
        Layer(1, 256, (200, 336), 256, 3),
        Layer(1, 256, (200, 336), 12, 1),
        Layer(1, 256, (13, 21), 256, 3),
        Layer(1, 1024, (50, 84), 2048, 1, 2),
        Layer(100, 256, 14, 256, 3),
        Layer(100, 256, 28, 81, 1),
        _upsampling(100, 256, 14, 256),
    ],
    "deeplab": [
        Layer(2, 512, 65, 512, 3, dilation=4),
        Layer(2, 2048, 33, 256, 3, dilation=12),
        replace(_depthwise(2, 728, 33, 3), dilation=2),
        Layer(2, 304, 129, 256, 3),
    ],
    "unet": [
        Layer(1, 1, 572, 64, 3, padding=0),
        Layer(1, 64, 570, 64, 3, padding=0),
        Layer(1, 1024, 30, 1024, 3, padding=0),
        Layer(1, 64, 388, 2, 1),
        _upsampling(1, 1024, 28, 512),
        _upsampling(1, 128, 196, 64),
    ],
    "unet_3d": [
        Layer(1, 4, (128, 128, 128), 32, 3),
        Layer(1, 32, (64, 64, 64), 64, 3, 2),
        Layer(1, 64, (60, 60, 60), 64, 3, padding=0),
        Layer(1, 256, (12, 12, 12), 512, 3, padding=0),
        Layer(1, 320, (4, 4, 4), 320, 3),
        _upsampling(1, 128, (16, 16, 16), 64),
    ],
    "video": [
        Layer(8, 3, (16, 112, 112), 64, (3, 7, 7), (1, 2, 2)),
        Layer(8, 64, (16, 56, 56), 144, (1, 3, 3)),
        Layer(8, 144, (16, 56, 56), 64, (3, 1, 1)),
        _depthwise(8, 54, (16, 56, 56), 3),
        Layer(8, 256, (4, 14, 14), 256, 3, groups=32),
    ],
    "super_resolution": [
        Layer(1, 3, (360, 640), 64, 9),
        Layer(1, 64, (360, 640), 64, 3),
        Layer(1, 96, (270, 480), 32, 3),
        Layer(1, 64, (720, 1280), 3, 3),
        Layer(1, 32, (360, 640), 3, 9),
    ],
    "dcgan": [
        Layer(128, 64, 32, 128, 4, 2, padding=1),
        Layer(128, 512, 4, 1, 4, padding=0),
        _upsampling(128, 512, 4, 256, 4),
        _upsampling(128, 64, 32, 3, 4),
    ],
    "diffusion": [
        Layer(2, 4, 64, 320, 3),
        Layer(2, 320, 64, 320, 3),
        Layer(2, 2560, 8, 1280, 3),
        Layer(2, 640, 32, 640, 3, 2),
        Layer(2, 320, 64, 4, 3),
        Layer(1, 256, 256, 128, 3),
    ],
    "deep_speech": [
        Layer(16, 1, (161, 700), 32, (5, 20), 2, padding=0),
        Layer(16, 32, (79, 341), 32, (5, 10), 2, padding=0),
    ],
    "speech": [
        Layer(8, 1, (160_000,), 512, 10, 5, padding=0),
        Layer(8, 512, (8000,), 512, 3, 2, padding=0),
        Layer(8, 768, (499,), 768, 128, groups=16),
        Layer(1, 80, (3000,), 768, 3),
        Layer(8, 256, (360,), 512, 1),
        _depthwise(8, 512, (360,), 75),
        _depthwise(16, 512, (250,), 31),
    ],
    "vocoder": [
        Layer(1, 128, (16_000,), 128, 7, dilation=3),
        Layer(1, 32, (64_000,), 32, 11, dilation=5),
        Layer(1, 32, (64_000,), 1, 7),
        Layer(1, 512, (250,), 256, 16, 8, padding=4, transposed=True),
    ],
}

ROWS = [
    Row(
        "topologies",
        f"{network}_{number}_{order}",
        convolution("f16", layer, layout),
        (Target(("bare",), 1.1),),
        ("bare",),
    )
    for network, layers in _NETWORKS.items()
    for number, layer in enumerate(layers, 1)
    for order, layout in (("first", DENSE), ("last", channels_last(len(layer.src))))
]
