"""Negative templates from positive ones, with the operating system's randomness."""

import random
import time

from benchmarks.measure import Result, model, seconds, symbols


def loop(positive, bins):
    choose = random.SystemRandom().choice
    others = [[other for other in range(bins) if other != own] for own in range(bins)]
    return [choose(others[symbol]) for symbol in positive]


def run():
    for bins in (3, 4):
        ours = model(bins)
        for count in (100, 50_000):
            positives = symbols(count, bins)
            rows = positives[:10].tolist()
            theirs = seconds(lambda: [loop(row, bins) for row in rows]) / 10 * count  # noqa: B023
            elapsed = seconds(lambda: ours.negate(positives))  # noqa: B023
            start = time.process_time()
            ours.negate(positives)
            note = f"{count / (time.process_time() - start):,.0f} per second per core"
            case = f"negate {count:,}, k={bins}"
            yield Result(case, elapsed, "Python loop, scaled from 10", theirs, 300, note)
