"""Times calls against one another, in microseconds. They take turns, so drift hits all alike."""

import math
import statistics
import time
import timeit

import torch

CPU_ROUNDS = 7
IDLE_SECONDS = 0.02  # several ticks of the scheduler, which is when it counts other threads' time
MOST_IDLE_CHECKS = 50
REPLAY_US = 200  # a shorter replay would wait for the host to launch it
MOST_CALLS_A_REPLAY = 20
LONG_US = 5000  # a GPU call this long needs neither a graph nor repeats


def _wait_until_idle():
    """Each library's threads spin for a while after their last job, and would take a core."""
    for _ in range(MOST_IDLE_CHECKS):
        start = time.process_time()
        time.sleep(IDLE_SECONDS)
        if time.process_time() - start < IDLE_SECONDS / 20:
            return


def _cpu_turn(call, seconds):
    call()
    samples, end = [], time.perf_counter() + seconds
    while not samples or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) * 1e6


def time_on_cpu(calls, seconds):
    """The median over rounds of each turn's median."""
    turns = {name: [] for name in calls}
    for _ in range(CPU_ROUNDS):
        for name, call in calls.items():
            if len(calls) > 1:
                _wait_until_idle()
            turns[name].append(_cpu_turn(call, seconds / CPU_ROUNDS))
    return {name: statistics.median(medians) for name, medians in turns.items()}


def time_in_pairs(calls, seconds, fewest=21):
    """For two of our own plans, run by run in turn, so that a change in the host's speed hits both.

    The second time is the first, scaled by the median of the pairs' ratios.
    """
    pairs, end = [], time.perf_counter() + 2 * seconds
    while len(pairs) < fewest or time.perf_counter() < end:
        pairs.append([timeit.timeit(call, number=1) * 1e6 for call in calls.values()])
    first = statistics.median(pair[0] for pair in pairs)
    ratio = statistics.median(pair[1] / pair[0] for pair in pairs)
    return dict(zip(calls, (first, first * ratio), strict=True))


def _between_events(call):
    events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
    events[0].record()
    call()
    events[1].record()
    return events


def _elapsed_us(events):
    events[1].synchronize()
    return events[0].elapsed_time(events[1]) * 1e3


def capture(call, count):
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        for _ in range(count):
            call()
    finally:
        graph.capture_end()
    graph.replay()
    return graph


def _in_turns(replays, rounds):
    samples = {name: [] for name in replays}
    for _ in range(min(max(round(rounds), 5), 500)):
        for name, replay in replays.items():
            samples[name].append(_between_events(replay))
    return {name: statistics.median(map(_elapsed_us, each)) for name, each in samples.items()}


def time_on_gpu(calls, seconds):
    """The median of graph replays. The current stream must not be the default one."""
    times = {}
    for name, call in calls.items():
        call()
        times[name] = _elapsed_us(_between_events(call))
    # With one count for all, each bears the same share of a replay's start.
    count = min(math.ceil(REPLAY_US / max(min(times.values()), 1)), MOST_CALLS_A_REPLAY)
    replays = {name: capture(calls[name], count).replay for name in calls if times[name] < LONG_US}
    slowest = max((times[name] * count for name in replays), default=1)
    medians = _in_turns(replays, seconds * 1e6 / slowest)
    return times | {name: median / count for name, median in medians.items()}


def time_replays(replays, seconds):
    """The same for calls that each launch one graph already."""
    slowest = 1
    for replay in replays.values():
        replay()
        slowest = max(slowest, _elapsed_us(_between_events(replay)))
    return _in_turns(replays, seconds * 1e6 / slowest)
