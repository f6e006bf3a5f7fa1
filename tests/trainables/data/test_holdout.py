from hypothesis import given
from hypothesis import strategies as st

from tests.support.properties import seeded
from trainables.data.holdout import hold_out

scene_lists = st.lists(st.sampled_from("abcdefgh"), min_size=2, max_size=80)
fractions = st.floats(0.01, 0.5)


@seeded
@given(scene_lists.filter(lambda scenes: len(set(scenes)) > 1), fractions)
def test_no_scene_is_on_both_sides_and_neither_side_is_empty(scenes, fraction):
    held = hold_out(scenes, fraction)
    val = {scene for scene, is_held in zip(scenes, held, strict=True) if is_held}
    train = {scene for scene, is_held in zip(scenes, held, strict=True) if not is_held}
    assert val
    assert train
    assert not val & train


@seeded
@given(st.integers(2, 200), fractions)
def test_one_scene_gives_up_its_last_frames(count, fraction):
    held = hold_out(["01"] * count, fraction)
    assert held == sorted(held)
    assert sum(held) == max(1, round(count * fraction)) < count


def test_separate_pairs_give_the_exact_share_and_zero_gives_none():
    scenes = [str(number) for number in range(200)]
    assert sum(hold_out(scenes, 0.1)) == 20
    assert not any(hold_out(scenes, 0))
