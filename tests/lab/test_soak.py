# SPDX-License-Identifier: BSD-3-Clause
"""A few rounds of `make soak`: too few to judge memory, but descriptors and mappings are exact."""

from lab import wait_until
from soak import SAMPLES, SLACK_KB, Soak, Usage, growth


def test_rounds_leave_no_descriptor_and_no_mapping(lab):
    def held():
        return {role: (usage.descriptors, usage.shared) for role, usage in soak.sample().items()}

    soak = Soak(lab)
    soak.round()
    first = held()
    for _ in range(2):
        soak.round()
    wait_until(lambda: all(now <= before for role, counts in held().items()
                           for now, before in zip(counts, first[role])),
               lambda: f"{held()} to fall to {first}")
    soak.finish()


def test_a_slow_leak_counts_as_growth_and_a_passing_peak_does_not():
    samples = [{"leaking": Usage(0, number * SLACK_KB // 8, number // 10, number // 10),
                "steady": Usage(0, 0, 0, number == SAMPLES - 1)} for number in range(SAMPLES)]
    assert growth(samples) == [("leaking", measure) for measure in Usage._fields[1:]]
