from hypothesis import given
from hypothesis import strategies as st

from prmonitor._sources.kafka.merge import Fetch, PartitionMerger, PartitionOffset
from tests.support.core import T0, decode

MESSAGES = st.lists(st.lists(st.integers(0, 50), max_size=2).map(sorted), min_size=1, max_size=8)


def piece(messages, first):
    """Each message is a list of times; one with none is malformed."""
    bodies = [
        {
            "timestamp": [T0 + t for t in times],
            "label": ["a"] * len(times),
            "prediction": ["a"] * len(times),
        }
        if times
        else b"{"
        for times in messages
    ]
    batch, rejects = decode([None] * first + bodies)
    return Fetch(batch, rejects, PartitionOffset("", first + len(messages)))


@given(st.lists(MESSAGES, min_size=1, max_size=3), st.data())
def test_what_is_released_is_exactly_what_lies_before_the_offsets(partitions, data):
    merger, read = PartitionMerger(), dict.fromkeys(range(len(partitions)), 0)
    offsets, places = dict.fromkeys(read, 0), []
    while behind := [number for number in read if read[number] < len(partitions[number])]:
        number = data.draw(st.sampled_from(behind))
        part = partitions[number][read[number] :][: data.draw(st.integers(1, 3))]
        merger.add(("t", number), piece(part, read[number]))
        read[number] += len(part)
        released = merger.release([("t", n) for n in read if read[n] < len(partitions[n])])
        offsets |= {number: mark.offset for (_, number), mark in released.offsets.items()}
        origins = [*released.batch.origin, *(reject.origin for reject in released.rejects)]
        places += map(released.where, origins)
        assert sorted(places) == sorted(
            f"topic t partition {number} offset {offset}"
            for number, end in offsets.items()
            for offset in range(end)
            for _ in partitions[number][offset] or [None]
        )
    assert offsets == read


def test_a_partition_that_is_ahead_waits_and_its_rejects_count_as_held():
    merger = PartitionMerger()
    merger.add(("t", 0), piece([[1], [9], [], []], 0))
    merger.add(("t", 1), piece([[0], [5]], 0))
    assert (merger.release([("t", 1)]).batch.time // 1000 - T0).tolist() == [0, 1, 5]
    assert merger.holding_more_than(2) == {("t", 0)}


@given(st.lists(MESSAGES, min_size=2, max_size=3), st.data())
def test_the_order_is_the_same_however_the_partitions_are_read(partitions, data):
    """Live, so that nothing says which of them have more to come."""

    def order(draw):
        merger, read, places = PartitionMerger(wait=1), [0] * len(partitions), []
        for number in range(len(partitions)):
            merger.add(("t", number), piece([], 0))
        while left := [n for n, messages in enumerate(partitions) if read[n] < len(messages)]:
            number, size = draw(left)
            part = partitions[number][read[number] :][:size]
            merger.add(("t", number), piece(part, read[number]))
            read[number] += len(part)
            released = merger.release([], now=0)
            places += map(released.where, released.batch.origin)
        released = merger.release([], now=1)
        assert merger.rows == 0
        return [*places, *map(released.where, released.batch.origin)]

    by_chance = order(lambda left: data.draw(st.tuples(st.sampled_from(left), st.integers(1, 3))))
    assert by_chance == order(lambda left: (left[0], 100))
