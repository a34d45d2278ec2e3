"""Usage: python libraries.py NAME [float32 | tf32 | float16 | bfloat16]

Subjects that other people wrote: small models from torchvision, timm, Transformers, PEFT,
PyTorch Geometric and torchdiffeq, with random weights.
"""

from __future__ import annotations

import sys
from typing import Any

import torch
import torch.nn.functional as F
from subjects import LAYER, Subject, classifier, hugging_face, labels, noise, subject, text, train
from torch import Tensor, nn


def from_timm(name: str, side: int = 64, **options: Any) -> Subject:
    import timm

    return classifier(timm.create_model(name, num_classes=10, **options), 4, 3, side, side)


def from_torchvision(name: str, **options: Any) -> Subject:
    import torchvision

    return classifier(torchvision.models.get_model(name, num_classes=10, **options), 4, 3, 64, 64)


@subject
def resnet() -> Subject:
    return from_timm("test_resnet")


@subject
def efficientnet() -> Subject:
    return from_timm("test_efficientnet", drop_path_rate=0.2)


@subject
def nfnet() -> Subject:
    return from_timm("test_nfnet")


@subject
def mambaout() -> Subject:
    return from_timm("test_mambaout")


@subject
def shufflenet() -> Subject:
    return from_torchvision("shufflenet_v2_x0_5")


@subject
def squeezenet() -> Subject:
    return from_torchvision("squeezenet1_1")


@subject
def deformable() -> Subject:
    from torchvision import ops

    shift, convolve = nn.Conv2d(4, 18, 3, padding=1), ops.DeformConv2d(4, 8, 3, padding=1)

    def loss() -> Tensor:
        images = noise(2, 4, 16, 16)
        boxes = torch.cat([labels(2, 6, 1), 6 * torch.rand(6, 2).cuda(), 8 + 6 * torch.rand(6, 2).cuda()], 1)
        kept = boxes[ops.nms(boxes[:, 1:], noise(6), 0.6)]
        pooled = ops.roi_align(convolve(images, shift(images)), kept, 3)
        return ops.sigmoid_focal_loss(pooled, torch.rand(pooled.shape).cuda().round(), reduction="mean")

    return nn.ModuleList([shift, convolve]), loss


@subject
def augmented() -> Subject:
    from torchvision.transforms import v2

    augment = v2.Compose([v2.RandomResizedCrop(12), v2.ColorJitter(0.3, 0.3, 0.3), v2.GaussianBlur(3)])
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Mish(), nn.Flatten(), nn.Linear(800, 10))
    return model, lambda: F.cross_entropy(model(augment(torch.rand(4, 3, 20, 20).cuda())), labels(10, 4))


@subject
def gpt2() -> Subject:
    return hugging_face("GPT2LMHeadModel", text, vocab_size=200, n_embd=32, n_layer=2, n_head=2)


@subject
def gemma() -> Subject:
    return hugging_face(
        "Gemma2ForCausalLM", text, vocab_size=200, num_key_value_heads=1, head_dim=16, **LAYER
    )


@subject
def deberta() -> Subject:
    return hugging_face("DebertaV2ForMaskedLM", text, vocab_size=200, relative_attention=True, **LAYER)


@subject
def mamba() -> Subject:
    return hugging_face(
        "MambaForCausalLM", text, vocab_size=200, hidden_size=16, num_hidden_layers=1, state_size=4
    )


@subject
def whisper() -> Subject:
    each = {"layers": 1, "attention_heads": 2, "ffn_dim": 64}
    sizes = {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in each.items()}
    tokens = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")}

    def speech() -> dict[str, Tensor]:
        return {"input_features": noise(2, 80, 40), "labels": labels(200, 2, 6)}

    name = "WhisperForConditionalGeneration"
    return hugging_face(name, speech, vocab_size=200, d_model=32, max_source_positions=20, **sizes, **tokens)


@subject
def clip() -> Subject:
    def pairs() -> dict[str, Any]:
        return {"input_ids": labels(200, 4, 8), "pixel_values": noise(4, 3, 16, 16), "return_loss": True}

    vision = {"image_size": 16, "patch_size": 8, **LAYER}
    words = {"vocab_size": 200, "bos_token_id": 0, "eos_token_id": 2, **LAYER}
    return hugging_face("CLIPModel", pairs, text_config=words, vision_config=vision, projection_dim=16)


@subject
def segformer() -> Subject:
    def scenes() -> dict[str, Tensor]:
        return {"pixel_values": noise(2, 3, 64, 64), "labels": labels(2, 2, 64, 64)}

    sizes = {
        "hidden_sizes": [8] * 4,
        "depths": [1] * 4,
        "num_attention_heads": [1] * 4,
        "decoder_hidden_size": 8,
    }
    return hugging_face("SegformerForSemanticSegmentation", scenes, **sizes)


@subject
def lora() -> Subject:
    import peft

    model: Any
    model, _ = hugging_face("Qwen2ForCausalLM", text, vocab_size=200, num_key_value_heads=1, **LAYER)
    model.gradient_checkpointing_enable()
    tuned = peft.get_peft_model(model, peft.LoraConfig(lora_dropout=0.1, task_type="CAUSAL_LM"))
    return tuned, lambda: tuned(**text()).loss


@subject
def graph_attention() -> Subject:
    from torch_geometric import nn as graphs

    first, second = graphs.GCNConv(8, 16), graphs.GATConv(16, 5, heads=2, dropout=0.2)

    def loss() -> Tensor:
        edges = labels(30, 2, 120)
        nodes = second(first(noise(30, 8), edges).relu(), edges)
        return F.cross_entropy(graphs.global_max_pool(nodes, torch.arange(30).cuda() // 10), labels(10, 3))

    return nn.ModuleList([first, second]), loss


@subject
def neural_ode() -> Subject:
    from torchdiffeq import odeint

    model = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2))

    def loss() -> Tensor:
        times = torch.linspace(0, 1, 4).cuda()
        return odeint(lambda _, y: model(y).float(), noise(6, 2), times, method="rk4").abs().mean()

    return model, loss


if __name__ == "__main__":
    train(*sys.argv[1:])
