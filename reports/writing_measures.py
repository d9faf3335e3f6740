"""The metrics of generated text, in words."""

from logitbook.reports.measures import Measure

MEASURES = {
    measure.metric: measure
    for measure in (
        Measure("exact_match", "Exact match", "%"),
        Measure("count_success", "Right count", "%"),
        Measure("last_word_success", "Right last word", "%"),
        Measure("both_success", "Right count and last word", "%"),
        Measure("mse", "Mean squared error", "units squared", is_skewed=True),
        Measure("success", "Success by the judge", "%"),
        Measure("keyword_coverage", "Keyword coverage", "%"),
        Measure("bleu", "BLEU", "points"),
        Measure("meteor", "METEOR", "points"),
        Measure("meteor_no_synonyms", "METEOR without synonyms", "points"),
        Measure("rouge_l", "ROUGE-L", "points"),
        Measure("ted_r", "Tree distance to the reference", "edits"),
        Measure("ted_e", "Tree distance to the exemplar", "edits"),
        Measure("copy_rate", "Copies of the source", "%"),
        Measure("diversity", "Diversity", "0 to 1", is_scale=True),
        Measure("rep_2", "Repeated bigrams", "per 100"),
        Measure("coherence", "Coherence", "cosine", is_scale=True),
        Measure("perplexity", "Perplexity", "per token"),
        Measure("pattern_found", "Pattern found", "%"),
        Measure("words", "Length", "words"),
    )
}

_OVERLAP = (
    "BLEU is corpus BLEU-4 on lower-cased Treebank tokens. It has sacreBLEU's exponential smoothing, so one shared "
    "word scores above 0, and it does not suit short answers. ROUGE is the mean F1 of stems, and METEOR is NLTK's. "
    "The paper's METEOR and ROUGE-L are on other scales."
)
METHODS = {
    "exact_match": "An answer matches if it equals a reference, but for white space at its ends.",
    "count": "Before counting, a repeated prefix and all from ## on are removed. A word has a letter or digit, last "
    "words are compared without case or punctuation, and an empty output counts 0.",
    "judge": "An output succeeds if the judge scores the requested class highest. A tie or an empty output fails.",
    "coverage": "Coverage is the share of the requested keywords that are present, in any inflection.",
    **dict.fromkeys(["bleu", "meteor", "rouge"], _OVERLAP),
    "ted": "A tree distance counts the edits between two parses without words, cut two levels below the root. "
    "Outputs that have no parse are left out.",
    "copy": "An output is a copy if it has the source's letters, accents and digits, whatever their case.",
    "repetition": "rep-n is the share of n-grams that repeat an earlier one of their text, and diversity the product "
    "of 1 - rep-n for n = 2, 3, 4. Longer texts repeat more, so compare the lengths too.",
    "coherence": "Coherence is the cosine between the embeddings of prefix and output, by {encoder}. It does not "
    "compare between encoders. Empty outputs are left out.",
    "fluency": "Perplexity is of the outputs alone, under {fluency}. Repetitive text has a low one.",
}
