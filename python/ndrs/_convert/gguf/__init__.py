"""Turns a model folder into one GGUF file, which llama.cpp runs."""
