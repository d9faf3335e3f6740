"""Tiny models of many designs, each with the fastest path that is right for it."""

from helpers import SIZES

TREE, PADDED = "prefix tree", "padded rows"
NO_GROUPS = {"without": ["head_dim", "num_key_value_heads"]}
CAUSAL = {
    "llama": ({}, TREE),
    "gpt2": (NO_GROUPS, TREE),
    "gpt_neox": (NO_GROUPS, TREE),
    "opt": ({**NO_GROUPS, "ffn_dim": 64, "word_embed_proj_dim": 16}, TREE),
    "qwen3": ({}, TREE),
    "phi3": ({"without": ["head_dim"]}, TREE),
    "cohere": ({"logit_scale": 0.25}, TREE),
    "granite": ({"logits_scaling": 4.0}, TREE),
    "gemma2": ({"final_logit_softcapping": 2.0, "attn_logit_softcapping": 1.0, "sliding_window": 64}, TREE),
    "mistral": ({"sliding_window": 8}, TREE),  # The long requests take the padded path.
    "gemma3_text": ({"sliding_window": 8}, TREE),
    "gemma3": ({"text_config": SIZES, "vision_config": SIZES}, TREE),  # The text model is a part of it.
    "modernbert-decoder": ({"pad_token_id": 0}, TREE),  # Its `decoder` is the output layer.
    "mixtral": ({"num_local_experts": 4}, TREE),
    "gpt_oss": ({"num_local_experts": 4, "sliding_window": 64}, TREE),  # attention sinks
    "bloom": (NO_GROUPS, PADDED),  # ALiBi
    "falcon": ({**NO_GROUPS, "alibi": True}, PADDED),
    "gpt_neo": ({**NO_GROUPS, "attention_types": [[["global", "local"], 1]], "window_size": 8}, PADDED),
    "mamba": ({"without": ["head_dim"], "state_size": 4}, PADDED),  # recurrent
    "lfm2": ({"layer_types": ["conv", "full_attention"]}, PADDED),
}
