"""Models behind an OpenAI-compatible endpoint. Nothing here imports torch."""
