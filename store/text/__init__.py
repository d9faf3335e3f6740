"""Rules for text that extraction and analysis must apply alike. The store is the one layer that both import."""
