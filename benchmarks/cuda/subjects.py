"""Usage: python subjects.py NAME [float32 | tf32 | float16 | bfloat16]

Small CUDA-only training scripts, chosen for the kernels in which CUDA and a CPU differ most.
"""

from __future__ import annotations

import sys
from typing import Any, Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Subject = tuple[nn.Module, Callable[[], Tensor]]
Maker = Callable[[], Subject]
SUBJECTS: list[Maker] = []


def subject(make: Maker) -> Maker:
    SUBJECTS.append(make)
    return make


def noise(*shape: int) -> Tensor:
    return torch.randn(shape).cuda()


def labels(classes: int, *shape: int) -> Tensor:
    return torch.randint(classes, shape, device="cuda")


def classifier(model: nn.Module, *shape: int) -> Subject:
    return model, lambda: F.cross_entropy(model(noise(*shape)), labels(10, shape[0]))


def hugging_face(name: str, inputs: Callable[[], dict[str, Any]], **sizes: Any) -> Subject:
    import transformers

    kind = getattr(transformers, name)
    model = kind(kind.config_class(**sizes))
    return model, lambda: model(**inputs()).loss


def text() -> dict[str, Tensor]:
    tokens, lengths = labels(200, 3, 16), torch.tensor([[16], [11], [5]]).cuda()
    return {
        "input_ids": tokens,
        "attention_mask": (torch.arange(16).cuda() < lengths).long(),
        "labels": tokens,
    }


def pictures() -> dict[str, Tensor]:
    return {"pixel_values": noise(2, 3, 32, 32), "labels": labels(2, 2)}


LAYER = {"num_hidden_layers": 1, "hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}


@subject
def perceptron() -> Subject:
    return classifier(nn.Sequential(nn.Linear(24, 48), nn.GELU(), nn.Dropout(0.1), nn.Linear(48, 10)), 16, 24)


@subject
def batch_norm() -> Subject:
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3)]
    layers += [nn.BatchNorm2d(8), nn.ReLU(True), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 10)]
    return classifier(nn.Sequential(*layers), 4, 3, 12, 12)


@subject
def channels_last() -> Subject:
    layers = [nn.Conv2d(16, 64, 3, padding=1), nn.BatchNorm2d(64), nn.Hardswish()]
    layers += [nn.Conv2d(64, 64, 5, groups=64), nn.SiLU(), nn.Conv2d(64, 10, 1), nn.AdaptiveMaxPool2d(1)]
    model = nn.Sequential(*layers, nn.Flatten()).to(memory_format=torch.channels_last)
    return classifier(model, 4, 16, 16, 16)


@subject
def wide_convolutions() -> Subject:
    """Large enough for cuDNN to consider Winograd and FFT algorithms."""
    torch.backends.cudnn.benchmark = True
    layers = [nn.Conv2d(3, 64, 7, padding=3), nn.ReLU(), nn.Conv2d(64, 64, 3, padding=1), nn.ReLU()]
    layers += [
        nn.Conv2d(64, 64, 5, padding=2),
        nn.ReLU(),
        nn.AvgPool2d(16),
        nn.Flatten(),
        nn.Linear(1024, 10),
    ]
    return classifier(nn.Sequential(*layers), 32, 3, 64, 64)


@subject
def volumes() -> Subject:
    layers = [nn.Conv3d(1, 8, 3, padding=1), nn.InstanceNorm3d(8, affine=True), nn.PReLU(), nn.MaxPool3d(2)]
    layers += [
        nn.ConvTranspose3d(8, 4, 2, 2),
        nn.GroupNorm(2, 4),
        nn.Upsample(scale_factor=2, mode="trilinear"),
    ]
    model = nn.Sequential(*layers)
    return model, lambda: F.cross_entropy(model(noise(2, 1, 6, 6, 6)), labels(4, 2, 12, 12, 12))


@subject
def warping() -> Subject:
    model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"), nn.ELU(), nn.Conv2d(8, 2, 1))

    def loss() -> Tensor:
        images = torch.rand(2, 3, 16, 16).cuda()
        grid = F.affine_grid(torch.eye(2, 3).expand(2, 2, 3).cuda(), [2, 3, 16, 16], align_corners=False)
        warped = F.grid_sample(images, grid + 0.1 * model(images).permute(0, 2, 3, 1), align_corners=False)
        small = F.interpolate(warped, size=7, mode="bicubic", antialias=True)
        return F.smooth_l1_loss(warped, images) + small.var()

    return model, loss


@subject
def encoder() -> Subject:
    layer = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)
    model = nn.Sequential(nn.TransformerEncoder(layer, 2), nn.Flatten(), nn.Linear(256, 10))
    return classifier(model, 4, 8, 32)


@subject
def causal_attention() -> Subject:
    model = nn.ModuleDict(
        {"embed": nn.Embedding(50, 32), "qkv": nn.Linear(32, 96), "head": nn.Linear(32, 50)}
    )

    def loss() -> Tensor:
        tokens = labels(50, 2, 25)
        parts = model["qkv"](model["embed"](tokens[:, :-1])).view(2, 24, 3, 2, 16).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(*parts, is_causal=True).transpose(1, 2).flatten(2)
        return F.cross_entropy(model["head"](mixed).flatten(0, 1), tokens[:, 1:].flatten())

    return model, loss


@subject
def packed_lstm() -> Subject:
    embed, recur = nn.Embedding(30, 16), nn.LSTM(16, 16, 2, dropout=0.2, bidirectional=True)
    head = nn.Linear(32, 10)

    def loss() -> Tensor:
        packed = nn.utils.rnn.pack_padded_sequence(embed(labels(30, 9, 3)), [9, 6, 2])
        return F.cross_entropy(
            head(nn.utils.rnn.pad_packed_sequence(recur(packed)[0])[0].sum(0)), labels(10, 3)
        )

    return nn.ModuleList([embed, recur, head]), loss


@subject
def recurrent_cells() -> Subject:
    gru, lstm, plain = nn.GRUCell(8, 16), nn.LSTMCell(16, 16), nn.RNN(16, 4)

    def loss() -> Tensor:
        hidden, state, outputs = None, None, []
        for given in noise(4, 3, 8):
            hidden = gru(given, hidden)
            state = lstm(hidden, state)
            outputs.append(state[0])
        return F.mse_loss(plain(torch.stack(outputs))[0], noise(4, 3, 4))

    return nn.ModuleList([gru, lstm, plain]), loss


@subject
def transcription() -> Subject:
    convolve, recur, head = nn.Conv1d(33, 16, 3), nn.GRU(16, 16), nn.Linear(16, 12)

    def loss() -> Tensor:
        spectrum = torch.stft(noise(2, 512), 64, window=torch.hann_window(64).cuda(), return_complex=True)
        scores = head(recur(convolve(spectrum.abs().log1p()).permute(2, 0, 1))[0]).log_softmax(-1)
        return F.ctc_loss(scores, 1 + labels(11, 2, 5), [31, 31], [5, 3])

    return nn.ModuleList([convolve, recur, head]), loss


@subject
def graph() -> Subject:
    first, second = nn.Linear(8, 16), nn.Linear(16, 10)

    def loss() -> Tensor:
        edges, features = labels(40, 2, 300), first(noise(40, 8)).float()
        summed = torch.zeros_like(features).index_add_(0, edges[0], features[edges[1]])
        largest = features.scatter_reduce(0, edges[0, :, None].expand(-1, 16), summed[edges[1]], "amax")
        with torch.autocast("cuda", enabled=False):
            mixed = torch.sparse.mm(torch.sparse_coo_tensor(edges, torch.rand(300).cuda(), (40, 40)), largest)
        return F.cross_entropy(second(mixed.tanh()), labels(10, 40))

    return nn.ModuleList([first, second]), loss


@subject
def points() -> Subject:
    model = nn.Sequential(nn.Conv2d(3, 16, 1), nn.BatchNorm2d(16), nn.LeakyReLU(0.2), nn.Conv2d(16, 10, 1))

    def loss() -> Tensor:
        cloud = noise(2, 32, 3)
        nearest = torch.cdist(cloud, cloud).topk(4, largest=False).indices
        offsets = cloud[torch.arange(2).cuda()[:, None, None], nearest] - cloud[:, :, None]
        return F.cross_entropy(model(offsets.permute(0, 3, 1, 2)).max(-1).values.mean(-1), labels(10, 2))

    return model, loss


@subject
def rays() -> Subject:
    model = nn.Sequential(nn.Linear(30, 32), nn.ReLU(), nn.Linear(32, 4))

    def loss() -> Tensor:
        depths = torch.rand(12, 16).cuda().sort(-1).values
        angles = (noise(12, 1, 3) * depths[..., None])[..., None] * 2.0 ** torch.arange(5).cuda()
        made = model(torch.cat([angles.sin(), angles.cos()], -1).flatten(2))
        opacity = 1 - torch.exp(-F.softplus(made[..., 0]) * depths.diff(append=depths[:, -1:] + 0.1))
        weights = opacity * torch.cumprod(1 - opacity + 1e-10, -1)
        return F.mse_loss((weights[..., None] * made[..., 1:].sigmoid()).sum(1), torch.rand(12, 3).cuda())

    return model, loss


@subject
def linear_algebra() -> Subject:
    model = nn.Linear(6, 6)

    def loss() -> Tensor:
        features = model(noise(24, 6)).float()
        with torch.autocast("cuda", enabled=False):
            covariance = features.T @ features / 24 + torch.eye(6).cuda()
            solved = torch.cholesky_solve(noise(6, 2), torch.linalg.cholesky(covariance))
            spread = torch.linalg.eigvalsh(covariance).log().sum() + torch.linalg.svdvals(features).sum()
            return solved.square().sum() + spread + torch.linalg.inv(covariance).trace() + covariance.logdet()

    return model, loss


@subject
def decompositions() -> Subject:
    """Each library chooses the signs of singular vectors in its own way. The loss does not depend on them."""
    model = nn.Linear(5, 3)

    def loss() -> Tensor:
        features = model(noise(16, 5)).float()
        with torch.autocast("cuda", enabled=False):
            left, _, right = torch.linalg.svd(features.T @ noise(16, 3))
            values, vectors = torch.linalg.eigh(features.T @ features)
            whitened = features @ (vectors * values.rsqrt()) @ vectors.T
            return F.mse_loss(whitened @ (left @ right), noise(16, 3))

    return model, loss


@subject
def variational() -> Subject:
    encode, decode = nn.Linear(20, 8), nn.Linear(4, 20)

    def loss() -> Tensor:
        given = torch.rand(8, 20).cuda()
        mean, scale = encode(given).float().chunk(2, -1)
        belief = torch.distributions.Normal(mean, F.softplus(scale))
        choice = torch.distributions.Categorical(logits=mean)
        made = decode(belief.rsample() + F.gumbel_softmax(mean))
        penalty = torch.distributions.kl_divergence(belief, torch.distributions.Normal(0.0, 1.0)).mean()
        return (
            F.binary_cross_entropy_with_logits(made, given)
            + penalty
            - choice.log_prob(choice.sample()).mean()
        )

    return nn.ModuleList([encode, decode]), loss


@subject
def bags() -> Subject:
    bag, head = nn.EmbeddingBag(100, 16), nn.utils.parametrizations.weight_norm(nn.Linear(16, 10))
    return nn.ModuleList([bag, head]), lambda: F.cross_entropy(head(bag(labels(100, 8, 5))), labels(10, 8))


@subject
def fourier() -> Subject:
    model = nn.Sequential(nn.Conv2d(2, 4, 1), nn.GELU(), nn.Conv2d(4, 4, 1))

    def loss() -> Tensor:
        spectrum = torch.fft.rfft2(model(noise(2, 2, 12, 12)).float())
        return F.l1_loss(torch.fft.irfft2(spectrum[..., :4, :4], s=(12, 12)), noise(2, 4, 12, 12))

    return model, loss


@subject
def physics() -> Subject:
    model = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))

    def loss() -> Tensor:
        places = torch.rand(32, 1, device="cuda", requires_grad=True)
        [slope] = torch.autograd.grad(model(places).sum(), places, create_graph=True)
        [bend] = torch.autograd.grad(slope.sum(), places, create_graph=True)
        return (bend + places.sin()).square().mean()

    return model, loss


@subject
def bert() -> Subject:
    return hugging_face("BertForMaskedLM", text, vocab_size=200, **LAYER)


@subject
def llama() -> Subject:
    return hugging_face("LlamaForCausalLM", text, vocab_size=200, num_key_value_heads=1, **LAYER)


@subject
def mixtral() -> Subject:
    sizes = {"num_key_value_heads": 2, "num_local_experts": 4, **LAYER}
    return hugging_face("MixtralForCausalLM", text, vocab_size=200, **sizes)


@subject
def t5() -> Subject:
    sizes = {"num_layers": 1, "d_model": 32, "d_kv": 8, "d_ff": 64, "decoder_start_token_id": 0}
    return hugging_face("T5ForConditionalGeneration", text, vocab_size=200, **sizes)


@subject
def vit() -> Subject:
    return hugging_face("ViTForImageClassification", pictures, image_size=32, patch_size=8, **LAYER)


@subject
def swin() -> Subject:
    sizes = {"embed_dim": 16, "depths": [2, 1], "num_heads": [2, 2], "window_size": 4}
    return hugging_face("SwinForImageClassification", pictures, image_size=32, **sizes)


@subject
def convnext() -> Subject:
    return hugging_face("ConvNextV2ForImageClassification", pictures, hidden_sizes=[8] * 4, depths=[1] * 4)


@subject
def wav2vec2() -> Subject:
    def speech() -> dict[str, Tensor]:
        return {"input_values": noise(2, 6400), "labels": 1 + labels(29, 2, 4)}

    return hugging_face("Wav2Vec2ForCTC", speech, conv_dim=[8] * 7, layerdrop=0.0, **LAYER)


OPTIMIZERS: list[Callable[[Any], torch.optim.Optimizer]] = [
    lambda weights: torch.optim.AdamW(weights),
    lambda weights: torch.optim.SGD(weights, 0.05, momentum=0.9, weight_decay=1e-4, nesterov=True),
    lambda weights: torch.optim.Adam(weights, fused=True),
    lambda weights: torch.optim.RMSprop(weights, 1e-3),
    lambda weights: torch.optim.Adam(weights, amsgrad=True, foreach=False),
]


def train(name: str, precision: str = "float32") -> None:
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    number = [make.__name__ for make in SUBJECTS].index(name)
    model, loss = SUBJECTS[number]()
    optimizer = OPTIMIZERS[number % len(OPTIMIZERS)](model.cuda().parameters())
    half = {"float16": torch.float16, "bfloat16": torch.bfloat16}.get(precision)
    scaler = torch.amp.GradScaler("cuda", init_scale=256, enabled=half == torch.float16)
    for _ in range(100):
        optimizer.zero_grad()
        with torch.autocast("cuda", half, enabled=half is not None):
            value = loss()
        scaler.scale(value).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()


if __name__ == "__main__":
    train(*sys.argv[1:])
