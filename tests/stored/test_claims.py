"""Datasets and the claims' results, as earlier releases pickled them. `write_claims.py` adds a file."""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_equal

from tests.stored.write_claims import readings

STORED = {
    f"{file.stem}-{k}": entry
    for file in sorted(Path(__file__).parent.glob("*.claims"))
    for k, entry in enumerate(pickle.loads(file.read_bytes()))
}


@pytest.mark.parametrize(("stored", "expected"), STORED.values(), ids=STORED)
def test_it_reads_as_it_did_after_another_trip(stored, expected):
    result = pickle.loads(pickle.dumps(first := pickle.loads(stored)))
    as_worded_now = [
        each.replace(" 1 outliers", " 1 outlier") if isinstance(each, str) else each for each in expected
    ]
    assert_equal(readings(result), as_worded_now)
    assert repr(result) == repr(first)
