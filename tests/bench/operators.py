"""Rows that are one operator of a transformer, with their peers.

An attention's shape is its batch, heads, length and head size, and then perhaps `causal`. A
product's is m, n and k: `linear` has constant weights, and `matmul` two inputs. A norm, softmax or
reduction has its rows and their length, and its peer is the limit of memory.
"""

import functools

import numpy as np

import fusegraph


class Operator:
    def __init__(self, row, context):
        self.row, self.graph = row, fusegraph.Graph(context=context)
        self.sizes = [int(word) for word in row.shape.split() if word.isdigit()]
        self.graph.output(self.build())

    def input(self, name, *shape):
        return self.graph.input(name, shape, self.row.dtype)

    def constant(self, name, shape, deviation=1):
        values = np.random.default_rng(0).standard_normal(shape, np.float32) * deviation
        return self.graph.constant(name, values, self.row.dtype)

    def tensor(self, name, like):
        import torch

        return torch.from_numpy(self.graph.data(name).astype("f4")).to(like)


class Attention(Operator):
    def build(self):
        self.causal = "causal" in self.row.shape
        operands = [self.input(name, *self.sizes) for name in "qkv"]
        return self.graph.node("attention", *operands, causal=self.causal, out="y")

    def peers(self, inputs, outputs):
        import torch
        from torch.nn.attention import SDPBackend, sdpa_kernel

        import peers

        attend = functools.partial(
            torch.nn.functional.scaled_dot_product_attention, is_causal=self.causal
        )

        def call(backend):
            with sdpa_kernel(backend):
                return attend(*inputs.values())

        backends = {
            "cuDNN": SDPBackend.CUDNN_ATTENTION,
            "FlashAttention": SDPBackend.FLASH_ATTENTION,
            "memory-efficient": SDPBackend.EFFICIENT_ATTENTION,
        }
        calls = {name: functools.partial(call, each) for name, each in backends.items()}
        rivals = {name: each for name, each in calls.items() if peers.runs(each)}
        return peers.Peers(rivals, expected=[attend(*(x.float() for x in inputs.values()))])


class Product(Operator):
    def build(self):
        m, n, k = self.sizes
        x = self.input("x", m, k)
        if self.row.kind == "matmul":
            return self.graph.node("matmul", x, self.input("w", k, n), out="y")
        return self.graph.node("linear", x, self.constant("w", (n, k), k**-0.5), out="y")

    def peers(self, inputs, outputs):
        import torch

        import peers

        x = inputs["x"]
        w = inputs["w"] if "w" in inputs else self.tensor("w", x).T
        y = torch.empty_like(outputs["y"])
        name = "hipBLAS" if torch.version.hip else "cuBLAS"
        return peers.Peers({name: lambda: torch.mm(x, w, out=y)}, expected=[x.float() @ w.float()])


class Lines(Operator):
    def build(self):
        kind, x = self.row.kind, self.input("x", *self.sizes)
        if kind.startswith("reduce"):
            return self.graph.node(kind, x, axes=[1], out="y")
        self.names = {"layer_norm": ("scale", "shift"), "rms_norm": ("scale",)}.get(kind, ())
        constants = [self.constant(name, self.sizes[1:]) for name in self.names]
        return self.graph.node(kind, x, *constants, out="y")

    def peers(self, inputs, outputs):
        import torch

        import peers

        x, kind = inputs["x"], self.row.kind
        wide = x.double() if x.dtype == torch.float32 else x.float()
        if kind.startswith("reduce"):
            y = (wide.amax if kind == "reduce_max" else wide.sum)(1, keepdim=True)
        elif kind == "softmax":
            y = wide.softmax(1)
        else:
            constants = [self.tensor(name, wide) for name in self.names]
            y = getattr(torch.nn.functional, kind)(wide, self.sizes[1:], *constants, eps=1e-5)
        copy = torch.empty_like(x)
        scale = (x.nbytes + outputs["y"].nbytes) / (2 * x.nbytes)
        return peers.Peers({"limit": lambda: torch.neg(x, out=copy)}, scale=scale, expected=[y])


KINDS = {"attention": Attention, "linear": Product, "matmul": Product}
KINDS |= dict.fromkeys(("layer_norm", "rms_norm", "softmax", "reduce_sum", "reduce_max"), Lines)
