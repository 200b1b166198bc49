"""The rules for output that exists, as a table. The manual's table says the same in words."""

from itertools import product

import pytest

from tsvq_codec.batch.existing import Action, Existing, Found, decide
from tsvq_codec.options import EncodeOptions

LOSSY = {"ratio": 8, "discard_originals": True}
COLUMNS = {
    "--skip-existing": {"skip_existing": True},
    "--rm": {"remove": True},
    "--update": {"update": True},
    "--update --rm": {"update": True, "remove": True},
    "--update -f": {"update": True, "force": True},
    "-f": {"force": True},
    "-f --rm": {"force": True, "remove": True},
}
WORDS = {
    "keep": Action.KEEP,
    "add": Action.ADD,
    "new": Action.REPLACE,
    "lacks": Action.REFUSE_INCOMPLETE,
    "loss": Action.REFUSE_LOSS,
    "what": Action.REFUSE_UNKNOWN,
}
# fmt: off
ARCHIVE_ROWS = {
    #                                         skip  rm    update  u+rm  u+f   f     f+rm
    "holds_some":                            "keep  keep  keep    keep  keep  new   new",
    "holds_some has_only_copies":            "keep  keep  keep    keep  keep  loss  keep",
    "holds_some lacks_some":                 "lacks keep  add     add   add   new   new",
    "lacks_some":                            "lacks lacks add     add   add   new   new",
    "holds_some differs":                    "lacks lacks lacks   lacks add   new   new",
    "holds_some differs has_only_copies":    "lacks lacks lacks   lacks loss  loss  loss",
    "too_coarse":                            "lacks lacks keep    lacks add   new   new",
    "holds_some too_coarse":                 "lacks keep  keep    keep  add   new   new",
    "lacks_some too_coarse":                 "lacks lacks add     add   add   new   new",
}
OTHER_ROWS = {
    Found.OTHER_FORM:                        "what  what  what    what  what  new   new",
    Found.JUNK:                              "what  what  what    what  new   new   new",
    Found.DAMAGED:                           "what  what  what    what  what  what  what",
    Found.ARRAY:                             "what  what  what    what  what  what  what",
    Found.OTHER_FILE:                        "what  what  what    what  what  what  what",
}
# fmt: on
FACTS = ("holds_some", "lacks_some", "differs", "too_coarse", "has_only_copies")


def row_for(existing):
    return [decide(existing, EncodeOptions(**LOSSY, **column)) for column in COLUMNS.values()]


@pytest.mark.parametrize(("facts", "row"), ARCHIVE_ROWS.items())
def test_an_archive_of_the_same_form(facts, row):
    existing = Existing(Found.ARCHIVE, **dict.fromkeys(facts.split(), True))
    assert row_for(existing) == [WORDS[word] for word in row.split()]


@pytest.mark.parametrize(("found", "row"), OTHER_ROWS.items())
def test_anything_else(found, row):
    assert row_for(Existing(found, lacks_some=True)) == [WORDS[word] for word in row.split()]


def test_a_lossy_copy_never_does_for_a_lossless_update():
    existing = Existing(Found.ARCHIVE, holds_some=True, lacks_some=True, too_coarse=True)
    assert decide(existing, EncodeOptions(update=True)) is Action.REFUSE_INCOMPLETE


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_nothing_is_replaced_without_force_or_where_it_has_an_only_copy(column):
    options = EncodeOptions(**column)
    for found, *facts in product(Found, *[(False, True)] * len(FACTS)):
        existing = Existing(found, **dict(zip(FACTS, facts, strict=True)))
        action = decide(existing, options)
        replaces_some = action is Action.ADD and (existing.differs or existing.too_coarse)
        if found is not Found.JUNK and (action is Action.REPLACE or replaces_some):
            assert options.force and not existing.has_only_copies
