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
    assert_equal(readings(result), expected)
    assert repr(result) == repr(first)
