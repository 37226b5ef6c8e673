from importlib import import_module

import pytest

from tests.fuzz import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_takes_its_seeds_whole_and_cut_short(name):
    target = import_module(f"tests.fuzz.{name}")
    seeds = target.seeds()
    assert seeds
    for seed in [b"", *seeds, *(seed[: len(seed) // 2] for seed in seeds)]:
        target.check(seed)
