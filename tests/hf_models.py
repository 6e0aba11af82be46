"""Tiny, randomly initialised Hugging Face models, saved as `save_pretrained` does."""

import json
import string

import torch

IMAGE_SIZE = 32
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]
_ENCODER = {"hidden_size": 24, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
_VISION = _ENCODER | {"image_size": IMAGE_SIZE, "patch_size": 8}


def save_tiny_model(directory, family="clip", seed=0, **save_options):
    """Save a "clip", "siglip" or "dinov2" model in `directory`, and return its name for `--features`."""
    import transformers

    torch.manual_seed(seed)
    if family == "dinov2":
        config = transformers.Dinov2Config(hidden_size=24, num_hidden_layers=2, num_attention_heads=2, patch_size=8)
    else:
        letters = [letter + suffix for suffix in ("", "</w>") for letter in string.ascii_lowercase + "."]
        vocabulary = {token: index for index, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
        tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[])
        tokenizer.save_pretrained(directory)
        text = _ENCODER | {"vocab_size": len(vocabulary), "max_position_embeddings": 40}
        text |= {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos", "pad")}
        if family == "clip":
            config = transformers.CLIPConfig(text_config=text, vision_config=_VISION, projection_dim=16)
        else:
            config = transformers.SiglipConfig(text_config=text, vision_config=_VISION)
    transformers.AutoModel.from_config(config).save_pretrained(directory, **save_options)
    preprocessor = {"size": {"height": IMAGE_SIZE, "width": IMAGE_SIZE}, "image_mean": MEAN, "image_std": STD}
    (directory / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return f"hf:{directory}"
