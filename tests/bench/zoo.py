"""Models that people deploy, at their real sizes, with seeded weights.

build(name, batch) gives (module, input), and export(module, x, path) writes ONNX. ROWS lists what
is timed. They need torch, torchvision, timm and transformers.
"""

import torch
import torch.nn.functional as F
from torch import nn

# GPU rows run in f16 and CPU rows in f32. (name, batch)
ROWS = {
    "gpu": [
        ("resnet50", 1),
        ("resnet50", 32),
        ("efficientnet_b0", 1),
        ("efficientnet_b0", 32),
        ("convnext_tiny", 32),
        ("vit_base", 1),
        ("vit_base", 32),
        ("swin_tiny", 32),
        ("detector", 1),
        ("detector", 16),
        ("unet", 1),
        ("deeplab", 8),
        ("upscaler", 1),
        ("vae_decoder", 1),
        ("whisper_encoder", 1),
        ("bert", 1),
        ("bert", 32),
        ("vocoder", 1),
    ],
    "cpu": [
        (name, 1)
        for name in (
            "resnet50",
            "efficientnet_b0",
            "convnext_tiny",
            "vit_small",
            "swin_tiny",
            "detector",
            "unet",
            "deeplab",
            "upscaler",
            "whisper_encoder",
            "bert",
            "vocoder",
        )
    ],
}


class Net(nn.Module):
    """A module made of a function of (self, x) and its named parts."""

    def __init__(self, run, **parts):
        super().__init__()
        self.run = run
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.run(self, x)


def unit(i, o, k=1, s=1, activation=nn.SiLU):
    return nn.Sequential(nn.Conv2d(i, o, k, s, k // 2, bias=False), nn.BatchNorm2d(o), activation())


def conv3(i, o):
    return nn.Conv2d(i, o, 3, padding=1)


def twice(x):
    return F.interpolate(x, scale_factor=2.0)


def detector():
    """Like a small one-stage detector: split blocks, a pooling pyramid, a two-way neck, boxes."""

    def stage(i, o, depth):
        def run(m, x):
            parts = list(m.first(x).chunk(2, 1))
            for inner in m.inner:
                parts.append(parts[-1] + inner(parts[-1]))
            return m.last(torch.cat(parts, 1))

        h = o // 2
        return Net(
            run,
            first=unit(i, o),
            last=unit((2 + depth) * h, o),
            inner=nn.ModuleList(nn.Sequential(unit(h, h, 3), unit(h, h, 3)) for _ in range(depth)),
        )

    def pyramid(m, x):
        parts = [m.first(x)]
        for _ in range(3):
            parts.append(F.max_pool2d(parts[-1], 5, 1, 2))
        return m.last(torch.cat(parts, 1))

    def run(m, x):
        n, p3 = x.shape[0], m.p3(x)
        p4 = m.p4(p3)
        p5 = m.p5(p4)
        mid = m.up4(torch.cat([twice(p5), p4], 1))
        n3 = m.up3(torch.cat([twice(mid), p3], 1))
        n4 = m.join4(torch.cat([m.down3(n3), mid], 1))
        n5 = m.join5(torch.cat([m.down4(n4), p5], 1))
        maps = [
            torch.cat([box(t), kind(t)], 1).flatten(2)
            for t, box, kind in zip((n3, n4, n5), m.boxes, m.kinds, strict=True)
        ]
        box, kind = torch.cat(maps, 2).split((64, 80), 1)
        near, far = (
            m.expect(box.reshape(n, 4, 16, -1).transpose(1, 2).softmax(1))
            .reshape(n, 4, -1)
            .chunk(2, 1)
        )
        return torch.cat([(far - near) / 2, near + far, kind.sigmoid()], 1)

    def heads(inner, o):
        return nn.ModuleList(
            nn.Sequential(unit(c, inner, 3), unit(inner, inner, 3), nn.Conv2d(inner, o, 1))
            for c in (128, 256, 512)
        )

    return Net(
        run,
        p3=nn.Sequential(
            unit(3, 32, 3, 2),
            unit(32, 64, 3, 2),
            stage(64, 64, 1),
            unit(64, 128, 3, 2),
            stage(128, 128, 2),
        ),
        p4=nn.Sequential(unit(128, 256, 3, 2), stage(256, 256, 2)),
        p5=nn.Sequential(
            unit(256, 512, 3, 2),
            stage(512, 512, 1),
            Net(pyramid, first=unit(512, 256), last=unit(1024, 512)),
        ),
        up4=stage(768, 256, 1),
        up3=stage(384, 128, 1),
        down3=unit(128, 128, 3, 2),
        join4=stage(384, 256, 1),
        down4=unit(256, 256, 3, 2),
        join5=stage(768, 512, 1),
        boxes=heads(64, 64),
        kinds=heads(128, 80),
        expect=nn.Conv2d(16, 1, 1, bias=False),
    ), (3, 640, 640)


def unet():
    def run(m, x):
        kept = []
        for down in m.down:
            kept.append(down(F.max_pool2d(kept[-1], 2) if kept else x))
        x = kept.pop()
        for up in m.up:
            x = up(torch.cat([kept.pop(), F.interpolate(x, scale_factor=2.0, mode="bilinear")], 1))
        return m.head(x)

    def pair(i, o):
        return nn.Sequential(unit(i, o, 3, 1, nn.ReLU), unit(o, o, 3, 1, nn.ReLU))

    sizes = [3, 32, 64, 128, 256, 512]
    return Net(
        run,
        down=nn.ModuleList(map(pair, sizes, sizes[1:])),
        head=nn.Conv2d(32, 2, 1),
        up=nn.ModuleList(pair(3 * c, c) for c in (256, 128, 64, 32)),
    ), (3, 512, 512)


def deeplab():
    import torchvision

    net = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    return Net(lambda m, x: m.net(x)["out"], net=net), (3, 512, 512)


def upscaler():
    """Four-times super-resolution: densely connected blocks, then two pixel shuffles."""

    def dense(m, x):
        parts = [x]
        for conv in m.grow:
            parts.append(F.leaky_relu(conv(torch.cat(parts, 1)), 0.2))
        return x + 0.2 * m.merge(torch.cat(parts, 1))

    blocks = [
        Net(
            dense,
            grow=nn.ModuleList(conv3(64 + 32 * i, 32) for i in range(4)),
            merge=conv3(192, 64),
        )
        for _ in range(6)
    ]
    up = [
        layer for _ in range(2) for layer in (conv3(64, 256), nn.PixelShuffle(2), nn.LeakyReLU(0.2))
    ]
    return nn.Sequential(conv3(3, 64), *blocks, *up, conv3(64, 3)), (3, 128, 128)


def vae_decoder():
    """The shape of a latent diffusion model's decoder, from 64x64 to 512x512."""

    def residual(i, o):
        body = nn.Sequential(
            nn.GroupNorm(32, i), nn.SiLU(), conv3(i, o), nn.GroupNorm(32, o), nn.SiLU(), conv3(o, o)
        )
        return Net(
            lambda m, x: m.skip(x) + m.body(x),
            body=body,
            skip=nn.Conv2d(i, o, 1) if i != o else nn.Identity(),
        )

    def attend(m, x):
        t = m.norm(x).flatten(2).transpose(1, 2)[:, None]
        return x + m.out(F.scaled_dot_product_attention(m.q(t), m.k(t), m.v(t)))[:, 0].transpose(
            1, 2
        ).reshape(x.shape)

    attention = Net(
        attend,
        norm=nn.GroupNorm(32, 512),
        **{name: nn.Linear(512, 512) for name in ("q", "k", "v", "out")},
    )
    layers, width = [conv3(4, 512), residual(512, 512), attention, residual(512, 512)], 512
    for level, c in enumerate((512, 512, 256, 128)):
        layers += [residual(width, c), residual(c, c), residual(c, c)] + [
            nn.Upsample(scale_factor=2),
            conv3(c, c),
        ] * (level < 3)
        width = c
    return nn.Sequential(*layers, nn.GroupNorm(32, 128), nn.SiLU(), conv3(128, 3)), (4, 64, 64)


def whisper_encoder():
    import transformers
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    return Net(
        lambda m, x: m.net(x)[0],
        net=WhisperEncoder(transformers.WhisperConfig(attn_implementation="sdpa")),
    ), (80, 3000)


def bert():
    import transformers

    net = transformers.BertModel(
        transformers.BertConfig(attn_implementation="sdpa"), add_pooling_layer=False
    )
    return Net(lambda m, x: m.net(x)[0], net=net), None


def vocoder():
    """Like a speech synthesiser's last stage: transposed and dilated 1-D convolutions."""

    def residual(c, k):
        def run(m, x):
            for first, second in zip(m.first, m.second, strict=True):
                x = x + second(F.leaky_relu(first(F.leaky_relu(x, 0.1)), 0.1))
            return x

        return Net(
            run,
            first=nn.ModuleList(
                nn.Conv1d(c, c, k, padding=d * (k // 2), dilation=d) for d in (1, 3, 5)
            ),
            second=nn.ModuleList(nn.Conv1d(c, c, k, padding=k // 2) for _ in range(3)),
        )

    layers = [nn.Conv1d(80, 256, 7, padding=3)]
    for c, rate in ((128, 8), (64, 8), (32, 2), (16, 2)):
        layers += [
            nn.LeakyReLU(0.1),
            nn.ConvTranspose1d(2 * c, c, 2 * rate, rate, rate // 2),
            Net(
                lambda m, x: sum(r(x) for r in m.parts) / 3,
                parts=nn.ModuleList(residual(c, k) for k in (3, 7, 11)),
            ),
        ]
    return nn.Sequential(*layers, nn.LeakyReLU(), nn.Conv1d(16, 1, 7, padding=3), nn.Tanh()), (
        80,
        256,
    )


OWN = {
    f.__name__: f
    for f in (detector, unet, deeplab, upscaler, vae_decoder, whisper_encoder, bert, vocoder)
}
TIMM = {
    "vit_base": "vit_base_patch16_224",
    "vit_small": "vit_small_patch16_224",
    "swin_tiny": "swin_tiny_patch4_window7_224",
}


def build(name, batch):
    """Other names are timm's. Batchnorm's statistics come from data, so that no signal fades."""
    torch.manual_seed(0)
    if name in OWN:
        module, shape = OWN[name]()
    else:
        import timm

        module = timm.create_model(TIMM.get(name, name))
        shape = module.default_cfg["input_size"]
    x = torch.randn(batch, *shape) if shape else torch.randint(1000, 30000, (batch, 128))
    module.eval().requires_grad_(False)
    for key, parameter in module.named_parameters():
        if key.endswith("gamma"):  # layer scales start near zero, which would hide their blocks
            parameter.fill_(0.3)
        elif parameter.dim() == 2 and not parameter.any():  # as would a head that starts at zero
            parameter.normal_(0, 0.02)
    norms = [m for m in module.modules() if isinstance(m, nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1.0
        norm.weight.uniform_(0.25, 0.75)
        norm.bias.normal_(0, 0.25)
        norm.running_var.fill_(1)
    if norms:
        module(
            torch.randn(
                4, shape[0], *(min(side, 256) for side in shape[1:]) if name in OWN else shape[1:]
            )
        )
    for norm in norms:
        norm.running_var.clamp_(min=0.05)
    return module.eval(), x


def export(module, x, path, dynamo=False):
    options = {"external_data": False, "verbose": False} if dynamo else {"opset_version": 17}
    torch.onnx.export(
        module, (x,), str(path), input_names=["x"], output_names=["y"], dynamo=dynamo, **options
    )
