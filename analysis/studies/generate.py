"""The metrics that the user picked, for each decoder."""

from logitbook.analysis.text.families import writing_analysis

ANALYSIS = writing_analysis(
    ("decoder", "height"),
    (
        *("exact_match", "count_success", "success", "keyword_coverage"),
        *("bleu", "meteor", "meteor_no_synonyms", "rouge_l"),
        *("ted_e", "copy_rate", "diversity", "coherence", "perplexity", "pattern_found", "words"),
    ),
)
