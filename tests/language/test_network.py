"""Test the fusion network's attention masks and sizes."""

import torch

from foldline.core.config import read_yaml
from foldline.language.network import FoldNet, FoldNetOutput
from foldline.language.training import LanguageTrainingSettings
from foldline.workspace.template import create_workspace


@torch.no_grad()
def test_forward_ignores_padding_and_other_instructions():
    torch.manual_seed(0)
    network = FoldNet({"frozen_layers": 0}, {"width": 32, "layers": 2}).eval()
    image_tokens = torch.randn(1, 196, 768)
    context_tokens = torch.randn(1, 3, 196, 768)
    text_tokens = torch.randn(2, 9, 768)
    pixels = torch.zeros(1, 112, 112, 3)
    text_mask = torch.arange(9) < torch.tensor([[5], [9]])

    def predict_logits(tokens, token_mask, context, context_mask):
        tokens, token_mask, _ = network.encode_instructions(tokens, token_mask)
        output: FoldNetOutput = network(
            image_tokens, pixels, context, torch.tensor([context_mask]), tokens[None], token_mask[None]
        )
        return output.heatmap_logits[0, 0]

    unpadded_logits = predict_logits(text_tokens[:1, :5], text_mask[:1, :5], context_tokens[:, :1], [True])
    padded_logits = predict_logits(text_tokens, text_mask, context_tokens, [True, False, False])
    extra_context_logits = predict_logits(text_tokens, text_mask, context_tokens, [True, True, False])
    other_text_logits = predict_logits(text_tokens.flip(0), text_mask, context_tokens[:, :1], [True])
    assert torch.allclose(unpadded_logits, padded_logits, atol=1e-4)
    assert not torch.allclose(unpadded_logits, extra_context_logits, atol=1e-3)
    assert not torch.allclose(unpadded_logits, other_text_logits, atol=1e-3)
    # Only LoRA is stored: two encoders, two projections each, and two matrices of rank 8 for each projection.
    assert sum(value.numel() for value in network.adapters.state_dict().values()) == 2 * 2 * (2 * 8 * 768)


def test_paper_profile_has_published_model_sizes(tmp_path):
    create_workspace(tmp_path, "paper")
    settings = LanguageTrainingSettings.model_validate(read_yaml(tmp_path / "params.yaml")["language_model"])
    assert (settings.fusion.layers, settings.fusion.heads, settings.fusion.width) == (8, 16, 768)
    assert settings.sigma_px == 5
    assert settings.towers.name.endswith("-384")
    assert (settings.towers.rank, settings.towers.adapted_layers) == (8, 12)
