"""A model folder's tokenizer and chat template, as the `tokenizer.` keys of GGUF."""
