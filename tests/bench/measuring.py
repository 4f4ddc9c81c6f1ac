"""Taking samples, and stating a figure against its target."""

import time
from math import inf
from random import Random
from statistics import median, quantiles

from attrs import frozen


@frozen
class Figure:
    name: str
    value: float
    detail: str
    at_most: float = inf
    at_least: float = -inf

    def __str__(self):
        target = f"≤ {self.at_most:g}" if self.at_most < inf else f"≥ {self.at_least:g}"
        verdict = "met" if self.at_least <= self.value <= self.at_most else "NOT MET"
        if (self.at_least, self.at_most) == (-inf, inf):
            target = verdict = ""
        return f"  {self.name:<44}{self.value:>7.4g}  {target:<8}{verdict:<9}{self.detail}"


def ratio(name, ours, theirs, unit="ms", statistic=median, **target):
    ours, theirs = statistic(ours), statistic(theirs)
    scale, places = {"µs": (1e6, 1), "ms": (1e3, 2)}.get(unit, (1, 0))
    detail = f"{ours * scale:,.{places}f} over {theirs * scale:,.{places}f} {unit}"
    return Figure(name, ours / theirs, detail, **target)


def p99(samples):
    return quantiles(samples, n=100)[-1]


def alternate(rounds, *sides, warm_up=1):
    """Each side's samples. A round takes one of each, in a new order so that none is favoured."""
    samples = [[] for _ in sides]
    turns, random = list(zip(sides, samples, strict=True)), Random(0)
    for _ in range(warm_up + rounds):
        random.shuffle(turns)
        for side, taken in turns:
            taken.append(side())
    return [taken[warm_up:] for taken in samples]


def seconds(action, *arguments, clock=time.perf_counter, **options):
    began = clock()
    action(*arguments, **options)
    return clock() - began


def cpu_per_call(process, call, times):
    """A side whose sample is the CPU time that `process` spends on one `call`."""

    def calls():
        for _ in range(times):
            call()

    return lambda: seconds(calls, clock=process.cpu) / times
