"""Tick files through an engine, to a scorecard, a file of signals, a report or a state folder."""
