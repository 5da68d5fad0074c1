"""An effect over 1,000 posterior draws: one `vmap` beside a Python loop, with the same draws in each.

python benchmarks/posterior_effects.py
"""

import time

import jax
import numpy as np

from tscm import TSCM, Categorical, Continuous, Linear, Softmax, Split

POSTERIOR = np.random.default_rng(0).normal([1.0, 0.6, 0.3], 0.1, (1000, 3))


def effect(weights, draws):
    outcome = Split("age", 0.0, Linear({"dose": weights[1]}), Linear({"dose": weights[1], "age": weights[2]}))
    model = TSCM(
        {
            "age": Continuous(),
            "treated": Categorical(["no", "yes"], Softmax(Linear({"age": [0.0, 1.0]}))),
            "dose": Continuous(Linear({"treated": {"yes": weights[0]}, "age": 0.5})),
            "outcome": Continuous(outcome),
        }
    )
    return model.effect("outcome", {"treated": "yes"}, {"treated": "no"}, draws=draws).estimate


def timed(function):
    start = time.perf_counter()
    result = np.asarray(function())
    return result, time.perf_counter() - start


def compare(draws):
    def mapped():
        return jax.vmap(lambda weights: effect(weights, draws))(POSTERIOR)

    effect(POSTERIOR[0], draws)  # so that the loop compiles nothing
    expected, loop = timed(lambda: [effect(weights, draws) for weights in POSTERIOR])
    (_, first), (found, later) = timed(mapped), timed(mapped)
    np.testing.assert_allclose(found, expected, atol=1e-3)
    print(
        f"{draws:>6,} draws: loop {loop:.1f} s; vmap {later:.3f} s, {loop / later:.0f} times as fast "
        f"({loop / first:.0f} times on its first call, which compiles)"
    )


if __name__ == "__main__":
    for count in 1000, 10_000:
        compare(count)
