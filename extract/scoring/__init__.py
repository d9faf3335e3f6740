"""Scoring: from blocks of encoded texts, through the engine, to rows of results."""
