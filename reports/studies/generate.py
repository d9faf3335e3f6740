"""The metrics that the user picked."""

from logitbook.reports.writing_page import writing_page

PAGE = writing_page("Generated texts")
