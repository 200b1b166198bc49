"""An option is declared once, and the command and the public functions all offer it."""

import inspect
from dataclasses import fields
from importlib import import_module

import pytest

import tsvq_codec
from tsvq_codec.options import DecodeOptions, EncodeOptions
from tsvq_codec.selection import Selection

SELECTORS = {field.name for field in fields(Selection)} - {"literal"}
OPTIONS = {
    "encode": {field.name for field in fields(EncodeOptions)},
    "decode": {field.name for field in fields(DecodeOptions)} - {"selection"} | SELECTORS,
}
ONLY_FOR_MANY = {"output_dir", "skip_existing", "remove", "catalog", "scheduler"}
ONLY_FOR_MANY_OF = {"encode": {"each", "by", "relative_to", "discard_originals"}, "decode": set()}


def keywords(function):
    return set(list(inspect.signature(function).parameters)[1:]) - {"progress"}


@pytest.mark.parametrize("command", OPTIONS)
def test_each_option_is_a_keyword_and_each_keyword_an_option(command):
    assert keywords(getattr(tsvq_codec, f"{command}_files")) == OPTIONS[command]
    for_one = OPTIONS[command] - ONLY_FOR_MANY - ONLY_FOR_MANY_OF[command]
    assert keywords(getattr(tsvq_codec, f"{command}_file")) == for_one


@pytest.mark.parametrize("command", OPTIONS)
def test_each_option_is_a_flag_and_each_flag_an_option(command):
    flags = {each.name for each in import_module(f"tsvq_codec.cli.{command}").command.params}
    of_the_command_alone = {"files_from", "as_json", "quiet", "verbose", "lossless", "path_coding"}
    assert flags - of_the_command_alone - {"paths"} == OPTIONS[command] - {"paths"}
