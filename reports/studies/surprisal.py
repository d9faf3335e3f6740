"""Surprisal, perplexity and compression."""

from logitbook.reports.measures import Measure
from logitbook.reports.run_page import StudyPage

PAGE = StudyPage(
    title="Surprisal",
    measures=[
        Measure(
            "surprisal_bits",
            "Mean surprisal",
            "bits a word",
            "has a mean surprisal of {value} bits",
            "words",
            keeps_masked_apart=True,
        ),
        Measure("perplexity", "Perplexity", "per token", "has a perplexity of {value}", "tokens"),
        Measure("bits_per_byte", "Compression", "bits per byte", "needs {value} bits per byte", "bytes"),
        Measure("pseudo_perplexity", "Pseudo-perplexity", "per token", "has a pseudo-perplexity of {value}", "tokens"),
    ],
    method=lambda _: [
        "A word's surprisal is the sum over its tokens. The corrected form also counts the probability that the word "
        "ends there. Perplexity depends on the tokenizer: compare models by bits per byte. Masked models see both "
        "sides of a token, so their figures do not compare with those of the others."
    ],
)
