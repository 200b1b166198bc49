import numpy as np
import pytest

from tests.reference import rans as reference
from tsvq_codec.entropy.frequencies import quantize_counts
from tsvq_codec.entropy.rans_kernel import Decoder, Tables, encode
from tsvq_codec.errors import FormatError


def random_message(seed, bits, count):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 40, 5)
    frequencies = [quantize_counts(rng.random(size) ** 8, bits) for size in sizes]
    tables = Tables(np.concatenate(frequencies), sizes, bits)
    chosen = rng.integers(0, 5, count).astype(np.int32)
    symbols = np.zeros(count, int)
    for table, row in enumerate(frequencies):
        here = chosen == table
        symbols[here] = tables.offsets[table] + rng.choice(len(row), here.sum(), p=row / row.sum())
    ideal_bits = (bits - np.log2(np.concatenate(frequencies)[symbols])).sum()
    return tables, chosen, symbols, ideal_bits


@pytest.mark.parametrize("bits", [6, 12, 16])
@pytest.mark.parametrize("count", [0, 1, 5, 50_000])
def test_round_trip_at_the_ideal_length(bits, count):
    tables, chosen, symbols, ideal_bits = random_message(count, bits, count)
    data = encode(tables.intervals[symbols])
    decoder = Decoder(data)
    got = [decoder.read(tables, part) for part in np.array_split(chosen, 3)]
    decoder.finish()
    assert np.array_equal(np.concatenate(got), symbols)
    assert len(data) <= ideal_bits / 8 * 1.001 + 20


def test_a_cut_stream_is_noticed():
    tables, chosen, symbols, _ = random_message(1, 12, 1000)
    decoder = Decoder(encode(tables.intervals[symbols])[:-2])
    decoder.read(tables, chosen)
    with pytest.raises(FormatError):
        decoder.finish()


@pytest.mark.parametrize("frequencies", [[3, 2], [4, 0], [5, -1], [4]])
def test_a_table_that_does_not_add_up_is_refused(frequencies):
    with pytest.raises(FormatError):
        Tables(np.array(frequencies), np.array([2]), 2)


def test_frequencies_keep_shares_and_leave_no_symbol_out():
    assert quantize_counts([1, 1, 2], 4).tolist() == [4, 4, 8]
    assert quantize_counts([1e9, 0, 0], 4).tolist() == [14, 1, 1]
    assert quantize_counts([9, 0, 1, 0], 2).tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("seed", range(4))
def test_attached_bits_come_back_by_the_format_pages_steps(seed):
    rng = np.random.default_rng(seed)
    frequencies = quantize_counts(rng.random(30) ** 8, 11)
    tables = Tables(frequencies, np.array([30]), 11)
    symbols, widths = rng.integers(30, size=997), rng.integers(6, size=997, dtype=np.uint8)
    bits = rng.integers(1 << widths)
    intervals = tables.intervals[symbols] + (bits << 16).astype(np.uint32)
    stream = reference.Stream(encode(intervals, widths))
    starts = reference.table(frequencies)
    found = [stream.symbol_with_bits(starts, width) for width in widths.tolist()]
    assert found == list(zip(symbols, bits, strict=True))
    stream.finish()
