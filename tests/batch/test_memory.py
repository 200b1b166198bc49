"""Inputs that run side by side share one budget of memory."""

import time

from tests.batch.studies import study
from tests.command import run
from tsvq_codec.batch.encode import encoding, memory
from tsvq_codec.codecs import memory as codecs_memory
from tsvq_codec.codecs.memory import working_bytes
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
