"""Reads the weights of quantized checkpoints.

Each function takes a layer's arrays, or those of a stack of experts, and returns a `Quantized` array that
stands for `b` [..., K, N]. It is a view where the format's layout is a strided one, and else a copy.
"""

from fuseprim.formats._awq import from_awq
from fuseprim.formats._compressed_tensors import from_compressed_tensors
from fuseprim.formats._gguf import from_gguf
from fuseprim.formats._gptq import from_gptq
from fuseprim.formats._matmul_nbits import from_matmul_nbits

__all__ = ["from_awq", "from_compressed_tensors", "from_gguf", "from_gptq", "from_matmul_nbits"]
