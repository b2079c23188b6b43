import numpy as np
import pytest
from support import evt3_words, random_events, rows

from hmnet_ros.errors import MessageError
from hmnet_ros.events import Events
from hmnet_ros.events.codecs import WORD_TYPES, PayloadDecoder, encode_mono


def decode(encoding, words, base=0, decoder=None):
    payload = np.array(words, WORD_TYPES[encoding].replace("i", "u")).view(np.uint8)
    return (decoder or PayloadDecoder()).decode(encoding, payload, base)


def test_libcaer_cmp_reads_times_rows_and_vectors():
    words = [0x2005, 0x3807, 0x1002, 0x0001, 0x4010, 0x5081, 0x5001, 0x6FFF]
    later = 50 + 1000 * (4096 + 2)
    assert rows(decode("libcaer_cmp", words, base=50)) == [
        [50, 5, 7, 1], [later, 5, 16, 0], [later, 5, 23, 0], [later, 5, 24, 0]
    ]  # fmt: skip


def test_libcaer_wraps_on_a_large_fall_only():
    counters = [2**31 - 2, 2**31 - 5, 3]
    events = decode("libcaer", [c << 32 | 9 << 17 | 4 << 2 | 3 for c in counters], base=7)
    assert rows(events) == [[7 + 1000 * t, 9, 4, 1] for t in (2**31 - 2, 2**31 - 5, 2**31 + 3)]


def test_mono_keeps_every_event():
    events = random_events(1000, 1010)
    assert rows(PayloadDecoder().decode("mono", *encode_mono(events))) == rows(events)


def test_evt3_waits_for_the_time_and_skips_other_words():
    words = [0x0001, 0x2002, 0x8001, 0x2002, 0x6003, 0x9000, 0xA001, 0xE123, 0x3804, 0x4801, 0x5001]
    assert rows(decode("evt3", words)) == [[4099_000, x, 1, 1] for x in (4, 15, 16)]


@pytest.mark.parametrize("seed", range(5))
def test_evt3_is_the_same_wherever_it_is_cut_and_across_its_wrap(seed):
    events = random_events(16_770, 16_790, seed=seed)
    words, decoder = np.array(evt3_words(events)), PayloadDecoder()
    cuts = np.sort(np.random.default_rng(seed).integers(len(words), size=40))
    parts = [decode("evt3", part, decoder=decoder) for part in np.split(words, cuts)]
    assert rows(Events.join(parts)) == rows(events)


@pytest.mark.parametrize("legacy", [False, True])
def test_evt21_reads_vectors_in_either_order_of_halves_and_waits_for_the_time(legacy):
    vector = (1 << 28 | 5 << 22 | 64 << 11 | 7) << 32 | 0x8000_0003
    words = np.array([vector, (8 << 28 | 2) << 32, 0xA << 60 | 1, vector], np.uint64)
    words, decoder = words << 32 | words >> 32 if legacy else words, PayloadDecoder()
    parts = [decode("evt21", [word], decoder=decoder) for word in words]
    assert rows(Events.join(parts)) == [[133_000, x, 7, 1] for x in (64, 65, 95)]
    decoder.note_loss()
    assert not decode("evt21", [words[0]], decoder=decoder)


@pytest.mark.parametrize("encoding", WORD_TYPES)
def test_random_bytes_decode_to_well_formed_events(encoding):
    payload = np.random.default_rng(0).integers(256, size=80_000, dtype=np.uint8)
    payload[:8] = 0, 0, 0, 0, 0, 0, 0, 0x80  # evt21 waits for a well-formed time
    events = PayloadDecoder().decode(encoding, payload, 0)
    assert len(events) > 1000
    assert set(events.p.tolist()) == {0, 1}


@pytest.mark.parametrize(("encoding", "cause"), [("evt4", "not one of"), ("libcaer", "8-byte")])
def test_bad_payloads_are_named(encoding, cause):
    with pytest.raises(MessageError, match=cause):
        PayloadDecoder().decode(encoding, np.zeros(12, np.uint8), 0)


@pytest.mark.parametrize("seed", range(10))
def test_any_words_give_the_same_evt3_events_wherever_they_are_cut(seed):
    rng, decoder = np.random.default_rng(seed), PayloadDecoder()
    words = rng.integers(1 << 16, size=2000)
    parts = np.split(words, np.sort(rng.integers(len(words), size=rng.integers(1, 300))))
    pieces = [decode("evt3", part, decoder=decoder) for part in parts]
    assert rows(Events.join(pieces)) == rows(decode("evt3", words))


@pytest.mark.parametrize("seed", range(10))
def test_the_libcaer_encodings_give_back_any_events(seed):
    events = random_events(0, 9 * seed + 1, size=(2048, 2048), seed=seed)
    words, records = [], []
    for t_ns, x, y, p in rows(events):
        t = t_ns // 1000
        single, vector = [0x3000 | p << 11 | y], [0x4000 | p << 11 | y & ~7, 0x5000 | 1 << y % 8]
        words += [t >> 12, 0x1000 | t & 0xFFF, 0x2000 | x, *(single if t % 2 else vector)]
        records.append(t << 32 | x << 17 | y << 2 | p << 1 | 1)
    assert rows(decode("libcaer_cmp", words)) == rows(decode("libcaer", records)) == rows(events)
