"""Repetition, diversity and coherence across decoders."""

from logitbook.reports.writing_page import writing_page

PAGE = writing_page(
    "Stories",
    method=lambda _: [
        "A repeated prefix is removed before measuring. "
        "A base model goes on from the bare prefix, and a chat or encoder-decoder model is asked to continue it. The "
        "row “human” is the data's own continuation, of at most 256 words. A base model seldom ends a story, so "
        "most of its outputs run to the token limit."
    ],
)
