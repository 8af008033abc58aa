"""Leaderboards, analyses, figures and HTML pages, computed from results that the harness loads and passes in."""
