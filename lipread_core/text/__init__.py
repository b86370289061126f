"""Text normalization, vocabularies, tokenizers, language models, search and alignment."""
