"""Slow, obvious versions of the window-matching kernels."""

import math

import numpy as np


def pearson(left, right):
    return np.corrcoef(left, right)[0, 1] if np.ptp(left) and np.ptp(right) else np.nan


def select_similar(relatives, window, method, size):
    rows = range(window, len(relatives))
    past, latest = {row: relatives[row - window : row].ravel() for row in rows}, relatives[-window:].ravel()
    if method == "nearest":
        return sorted(sorted(rows, key=lambda row: np.sum((past[row] - latest) ** 2))[:size])
    is_similar = {
        "kernel": lambda other: np.linalg.norm(other - latest) <= size,
        "correlation": lambda other: pearson(other, latest) >= size,
        "histogram": lambda other: (np.digitize(other, size) == np.digitize(latest, size)).all(),
    }[method]
    return [row for row in rows if is_similar(past[row])]


class LiveNeighbours:
    """One symbol. Everything is kept in lists, and computed again from them at each move."""

    def __init__(self, config, members):
        self.own, self.horizon, self.members = config.neighbours, config.horizon, members
        self.entries = max(self.own.windows) * members
        fitting = min(63, int(math.sqrt(32766 / self.entries) / 2))
        self.top = fitting if self.own.selector in ("nearest", "kernel") else 63
        name = {"nearest": "k", "kernel": "radius", "correlation": "rho", "histogram": "cells"}
        sizes = getattr(self.own, name[self.own.selector])
        self.experts = [(length * members, size) for length in self.own.windows for size in sizes]
        self.weights = np.full((2, len(self.experts)), 1 / len(self.experts))
        self.trust, self.with_outcome, self.products = np.zeros(2), np.zeros(2), np.zeros((2, 2))
        self.grades, self.asked, self.stored = [0] * self.entries, [], []
        self.present, self.moves = None, 0

    def step(self, returns, outcome):
        if outcome and len(self.asked) >= self.horizon and self.asked[-self.horizon]:
            self._teach(self.asked[-self.horizon], outcome)
        if returns.any():
            squashed = returns.astype(float) / (1 + abs(returns.astype(float)))
            self.grades[:0] = np.sign(squashed) * np.ceil(self.top * abs(squashed))
            self.moves += 1
            self.present = self._ask(np.array(self.grades[: self.entries]))
        self.asked.append(self.present)
        return self.present["p_up"] if self.present else np.nan

    def _ask(self, window):
        sign = np.sign(window[window != 0][0])
        stored = self.stored[-self.own.capacity :]
        windows = np.array([past["window"] for past in stored]).reshape(-1, self.entries)
        outcomes = np.array([[sign * past["sign"] * past["outcome"], past["outcome"]] for past in stored])
        selections = [self._select(windows[:, :n], sign * window[:n], size) for n, size in self.experts]
        votes = np.array(
            [
                outcomes.reshape(-1, 2)[chosen].sum(0) / (chosen.sum() + self.own.shrinkage)
                for chosen in selections
            ]
        ).T
        averages = (self.weights * votes).sum(1)
        p_up = 0.5 + 0.5 * np.clip(self.trust @ averages, -0.99, 0.99) if np.any(selections) else np.nan
        to_store = self.moves >= max(self.own.windows)
        return {
            "window": sign * window,
            "sign": sign,
            "votes": votes,
            "averages": averages,
            "p_up": p_up,
            "to_store": to_store,
        }

    def _select(self, windows, query, size):
        squared = ((windows - query) ** 2).sum(1)
        if self.own.selector == "nearest":
            farthest = max(np.sort(squared)[:size], default=0)
            return squared < 2 ** int(farthest).bit_length()
        if self.own.selector == "kernel":
            return np.sqrt(squared / len(query)) / self.top <= size
        if self.own.selector == "histogram":
            return (windows // (128 // size) == query // (128 // size)).all(1)
        correlations = np.array([pearson(window, query) for window in windows])
        return np.round((1 - correlations) * 8192) <= round((1 - size) * 8192)

    def _teach(self, asked, outcome):
        overlap = math.sqrt(self.horizon)
        rate, keep, ridges = 0.05 / overlap, 1 - 1e-4 / overlap, (3 * overlap, 3 * self.horizon)
        votes, averages = asked["votes"], asked["averages"]
        error = outcome - np.clip(self.trust @ averages, -1, 1)
        self.weights *= 1 + rate * error * (votes - (self.weights * votes).sum(1, keepdims=True))
        self.weights += rate * 1e-3 * (1 / len(self.experts) - self.weights)
        self.with_outcome = keep * self.with_outcome + averages * outcome
        self.products = keep * self.products + np.outer(averages, averages)
        for own, other in (0, 1), (1, 0):
            unexplained = self.with_outcome[own] - self.trust[other] * self.products[own, other]
            self.trust[own] = np.clip(unexplained / (self.products[own, own] + ridges[own]), 0, 1.5)
        if asked["to_store"]:
            asked["to_store"] = False
            self.stored.append(asked | {"outcome": outcome})
