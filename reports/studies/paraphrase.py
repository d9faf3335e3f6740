"""Overlap, tree distances and copying, for each way of prompting."""

from logitbook.reports.subject import Subject
from logitbook.reports.writing_page import writing_page


def _method(subject: Subject) -> list[str]:
    notes = subject.run.notes
    parts = [
        "The method direct asks for a paraphrase, exemplar adds a sentence whose syntax to follow, and syntax gives "
        "that sentence's parse with the model's own explanation of it. The row “copy” repeats the source.",
        "The exemplars are stand-ins with a similar parse, and not the published sentences."
        * bool(notes.get("has_standins")),
        "No parser was run, so only outputs that came with a parse have tree distances." * (not notes.get("parser")),
    ]
    return [" ".join(filter(None, parts))]


PAGE = writing_page("Paraphrase with a given syntax", _method)
