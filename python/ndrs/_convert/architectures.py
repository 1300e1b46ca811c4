"""What is known of each `model_type` of transformers."""

import re

_BERT = (
    r"encoder\.layer\.\d+\.((cross)?attention\.(self\.(query|key|value)|output\.dense)"
    r"|(intermediate|output)\.dense)"
)
_LLAMA = r"layers\.\d+\.(self_attn\.[qkvo]_proj|mlp\.(gate|up|down)_proj)"
_MIXTRAL = r"layers\.\d+\.(self_attn\.[qkvo]_proj|(block_sparse_moe|mlp)\.experts\.\d+\.w[123])"
_PHI = r"layers\.\d+\.(self_attn\.([qkv]_proj|dense)|mlp\.fc[12])"
_PHI3 = r"layers\.\d+\.(self_attn\.(qkv|o)_proj|mlp\.(gate_up|down)_proj)"
_QWEN_MOE = (
    r"layers\.\d+\.(self_attn\.[qkvo]_proj"
    r"|mlp\.(experts\.\d+\.|shared_expert\.)?(gate|up|down)_proj)"
)
_VIT = (
    r"encoder\.layer\.\d+\.(attention\.attention\.(query|key|value)"
    r"|(attention\.output|intermediate|output)\.dense)"
    r"|layers\.\d+\.(attention\.[qkvo]_proj|mlp\.fc[12])"
)

# The Linear modules in the body of each model_type. Embeddings and heads are never quantised.
LINEAR = {
    "bert": _BERT,
    "roberta": _BERT,
    "xlm-roberta": _BERT,
    "distilbert": r"transformer\.layer\.\d+\.(attention\.(q|k|v|out)_lin|ffn\.lin[12])",
    "vit": _VIT,
    "llama": _LLAMA,
    "mistral": _LLAMA,
    "qwen2": _LLAMA,
    "qwen3": _LLAMA,
    "gemma": _LLAMA,
    "gemma2": _LLAMA,
    "gemma3_text": _LLAMA,
    "phi": _PHI,
    "phi3": _PHI3,
    "mixtral": _MIXTRAL,
    "qwen2_moe": _QWEN_MOE,
    "qwen3_moe": _QWEN_MOE,
}
# Models with a vision tower, and the model_type whose Linear modules their text model has.
# That of llava is only the default, since its `text_config` may name another.
VISION_LANGUAGE = {"gemma3": "gemma3_text", "qwen2_5_vl": "qwen2", "llava": "llama"}
# vLLM joins each of these sets of a layer's modules into one, so it needs them quantised alike.
FUSED = [
    ("q_proj", "k_proj", "v_proj"),
    ("query", "key", "value"),
    ("gate_proj", "up_proj"),
]
# transformers 5 gives these modules other names within their layers as it loads them.
RENAMED = {
    "vit": [
        (r"encoder\.layer\.", "layers."),
        (r"attention\.attention\.([qkv])\w+", r"attention.\1_proj"),
        (r"attention\.output\.dense", "attention.o_proj"),
        (r"intermediate\.dense", "mlp.fc1"),
        (r"output\.dense", "mlp.fc2"),
    ]
}
# These keep their matrices in Conv1D modules, which are transposed and which no loader decodes.
CONV1D = {"gpt2", "gpt-sw3", "openai-gpt", "imagegpt", "decision_transformer", "clvp"}
# transformers splits a weight of each of these as it loads it, such as `qkv` into three.
# With a quantised config it then fails, or splits codes and scales as if they were values.
SPLIT_ON_LOAD = {
    "dinov2",
    "dinov2_with_registers",
    "gte",
    "hrm_text",
    "jina_embeddings_v3",
    "kimi_k25",
    "lara_mini",
    "molmo2",
    "molmo3",
    "nomic_bert",
    "param2moe",
    "qianfan_ocr",
    "radio",
    "sapiens2",
    "sarvam_moe",
    "tipsv2",
    "tipsv2_vision_model",
    "unlimited_ocr",
}
# The usual names of embeddings, and of heads that may be tied to one.
EMBEDDING = re.compile(r"(^|\.)(\w*emb\w*|wte|wpe|shared|relative_attention_bias|lm_head)(\.\d+)?$")
# A weight of one expert, which transformers stacks with those of the others as it loads them.
EXPERT = re.compile(r"\.experts\.\d+\.\w+\.weight$")
# The weights of all of a layer's experts, in a checkpoint that holds them stacked already.
STACKED_EXPERTS = re.compile(r"\.experts\.(gate_up|down)_proj$")

# Routing biases differ by less than a 16-bit float resolves, and the decay rates of state-space
# layers are exponentiated.
FLOAT32_IN_ANY_MODEL = ["e_score_correction_bias", "expert_bias", "A_log", "dt_bias"]
_ROUTER_IN_FLOAT32 = [
    "deepseek_v3",
    "deepseek_v32",
    "dots1",
    "ernie4_5_moe",
    "ernie4_5_vl_moe",
    "exaone_moe",
    "glm4_moe",
    "glm4_moe_lite",
    "glm4v_moe",
    "glm_moe_dsa",
    "kimi_linear",
    "mimo_v2_flash",
    "nemotron_h",
    "solar_open",
]
# What transformers holds in float32 in a 16-bit model: its `_keep_in_fp32_modules_strict`.
FLOAT32_IN_MODEL = {
    **dict.fromkeys(_ROUTER_IN_FLOAT32, ("e_score_correction_bias", "gate.weight")),
    "afmoe": ("expert_bias",),
    "deepseek_v2": ("gate.weight",),
    "kyutai_speech_to_text": ("codec_model",),
    "voxtral": ("embed_positions",),
}
# What it also holds so if the model is float16: its `_keep_in_fp32_modules`.
FLOAT32_BESIDE_FLOAT16 = {
    **dict.fromkeys(["t5", "mt5", "umt5", "pop2piano", "udop"], ("wo",)),
    **dict.fromkeys(["afmoe", "gpt_oss"], ("norm", "layernorm")),
    **dict.fromkeys(["deepseek_v32", "glm_moe_dsa"], ("indexer.weights_proj",)),
    **dict.fromkeys(["instructblip", "instructblipvideo"], ("query_tokens",)),
    "blip-2": ("query_tokens", "qformer"),
    "longcat_flash": ("classifier.weight",),
    "rwkv": ("time_decay", "time_first"),
}

_WAN = ("time_embedder", "scale_shift_table", "norm1", "norm2", "norm3")
# What each class of diffusers holds in float32, whatever its dtype: its `_keep_in_fp32_modules`.
# Each is a whole part of a tensor's name.
FLOAT32_IN_DIFFUSERS = {
    "AnyFlowFARTransformer3DModel": _WAN,
    "AnyFlowTransformer3DModel": _WAN,
    "AutoencoderKLMiniMaxH3": (
        "encoder",
        "quant_conv",
        "norm1",
        "norm2",
        "norm_out",
        "scale1",
        "scale2",
    ),
    "AutoencoderKLMiniMaxH3Audio": (
        "encoder",
        "decoder",
        "pre_block",
        "dec_in_proj",
        "mean_proj",
        "logs_proj",
    ),
    "AutoencoderKLMiniMaxH3Image": (
        "encoder",
        "quant_conv",
        "norm1",
        "norm2",
        "norm_out",
        "scale1",
        "scale2",
    ),
    "AutoencoderKLPImageOSS": ("encoder", "quant_conv", "proj_out"),
    "ChronoEditTransformer3DModel": _WAN,
    "Cosmos3OmniTransformer": ("time_embedder",),
    "CosmosControlNetModel": ("learnable_pos_embed",),
    "CosmosTransformer3DModel": ("learnable_pos_embed",),
    "Flux3Transformer2DModel": ("norm_q", "norm_k"),
    "HeliosTransformer3DModel": (*_WAN, "history_key_scale"),
    "JoyImageEditPlusTransformer3DModel": ("time_embedder", "norm1", "norm2", "norm_out"),
    "JoyImageEditTransformer3DModel": ("time_embedder", "norm1", "norm2", "norm_out"),
    "Kandinsky5Transformer3DModel": (
        "time_embeddings",
        "modulation",
        "visual_modulation",
        "text_modulation",
    ),
    "Kandinsky6SRTransformer3DModel": ("time_embeddings", "pooled_bias", "modulation"),
    "Kandinsky6Transformer3DModel": ("time_embeddings", "modulation"),
    "KandinskyS2VTransformer3DModel": (
        "time_embeddings",
        "modulation",
        "text_modulation",
        "visual_modulation",
        "norm",
        "self_attention_norm",
        "cross_attention_norm",
        "cross_attention_norm_v2a",
        "feed_forward_norm",
        "query_norm",
        "key_norm",
    ),
    "Krea2Transformer2DModel": ("norm", "norm1", "norm2", "norm_q", "norm_k"),
    "MiniMaxH3ImageTransformer2DModel": ("proj_in", "time_embedder", "pdd_proj_out", "rope"),
    "MiniMaxH3Transformer3DModel": (
        "proj_in",
        "audio_proj_in",
        "time_embedder",
        "proj_out",
        "audio_proj_out",
        "rope",
    ),
    "PAN2Transformer3DModel": ("time_embedder", "scale_shift_table_context", "linear"),
    "PImageOSSTextConnector": (
        "input_mean",
        "input_std",
        "proj",
        "output_mean",
        "output_std",
        "sink_embedding",
    ),
    "RFD4ProteinaAutoencoder": ("latent_decoder_mean_n_log_scale", "norm"),
    "RFD4ProteinaTransformer": ("cond_factory", "norm", "ln_out"),
    "SkyReelsV2Transformer3DModel": (*_WAN, "rope"),
    "WanAnimate2Transformer3DModel": (
        "time_embedding",
        "time_projection",
        "scale_shift_table",
        "norm1",
        "norm2",
        "norm3",
        "modulation",
    ),
    "WanAnimateTransformer3DModel": (*_WAN, "motion_synthesis_weight", "rope"),
    "WanTransformer3DModel": (*_WAN, "rope"),
    "WanVACETransformer3DModel": (*_WAN, "rope"),
}
