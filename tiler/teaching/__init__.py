"""For a class: exercises that check themselves, grading, and the course as web pages."""

from tiler.teaching.exercise import Exercise
