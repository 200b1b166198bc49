"""Inputs that run side by side share one budget of memory."""

import time

import pytest

from tests.batch.studies import study
from tests.command import run
from tsvq_codec.archive.read import records
from tsvq_codec.batch.decode import memory as decode_memory
from tsvq_codec.batch.encode import encoding, memory
from tsvq_codec.codecs import memory as codecs_memory
from tsvq_codec.codecs.memory import BUDGET_BYTES, working_bytes
from tsvq_codec.codecs.settings import Settings


def test_no_more_inputs_are_coded_at_once_than_fit(here, monkeypatch):
    for number in range(6):
        study(f"s{number}", [number])
    monkeypatch.setattr(memory, "BUDGET_BYTES", 2 * working_bytes((1, 1, 8, 8), Settings()))
    monkeypatch.setattr(codecs_memory, "BUDGET_BYTES", 2 * working_bytes((1, 1, 8, 8), Settings()))
    monkeypatch.setattr(memory, "_budget", memory.MemoryBudget())
    pack, running, seen = encoding.pack, [], []

    def slow_pack(file, files, folders, options, **keywords):
        running.append(file)
        seen.append((len(running), options.threads))
        time.sleep(0.05)
        running.remove(file)
        return pack(file, files, folders, options, **keywords)

    monkeypatch.setattr(encoding, "pack", slow_pack)
    run("encode", *here.iterdir(), "-T", 6)
    assert len(seen) == 6 and all(count <= 2 and threads == 3 for count, threads in seen)


@pytest.mark.parametrize("command", [("verify",), ("decode", "--output-dir", "back")])
def test_no_more_archives_are_decoded_at_once_than_fit(command, here, monkeypatch):
    for number in range(6):
        study(f"s{number}", [number])
    run("encode", *here.iterdir(), "--rm")
    monkeypatch.setattr(decode_memory, "decoding_bytes", lambda record: BUDGET_BYTES // 2)
    decode, busy, counts = records.decode_group, [], []

    def slow_decode(*arguments):
        busy.append(None)
        counts.append(len(busy))
        time.sleep(0.05)
        busy.pop()
        return decode(*arguments)

    monkeypatch.setattr(records, "decode_group", slow_decode)
    run(*command, *here.glob("*.tsvq"), "-T", 6)
    assert len(counts) == 6 and max(counts) <= 2
