"""Input as people type and paste it gives the clean result, or a message that names the cause."""

import pytest

from buslens.bus import ConfigurationError
from buslens.bus.quantities import parse_duration, parse_size
from buslens.operations import InputError
from buslens.operations.failures import exact_json
from buslens.operations.inputs import clean_ids


@pytest.mark.parametrize(
    "typed", ["90", "90s", " 1.5 Min", "1m30s", "1m, 30s", "1 minute and 30 seconds", '"90s"', "90\u00a0s"]
)
def test_a_duration(typed):
    assert parse_duration(typed) == 90


@pytest.mark.parametrize("typed", ["512M", "512 MiB", "512mb", "0.5 GB", "512 megabytes", "'512M'"])
def test_a_size(typed):
    assert parse_size(typed) == 512 * 1024**2


@pytest.mark.parametrize("typed", ["1,5m", "1,000m", "1:30", "1h30", "1 month"])
def test_an_ambiguous_amount_is_not_guessed(typed):
    for parse in (parse_duration, parse_size):
        with pytest.raises(ConfigurationError, match="Write it like"):
            parse(typed)


def test_a_list_of_ids():
    assert clean_ids(['["AB12", "cd34"]', "ef56\nab12;"]) == ["ab12", "cd34", "ef56"]


@pytest.mark.parametrize(
    ("pasted", "cause"),
    [
        (" \n", "it is empty"),
        ('{"a": 1,\n}', "no comma after the last item"),
        ('{"a": [1, ]}', "no comma after the last item"),
        ('{"a": 3,5}', "decimal point"),
        ("{'a': 1}", "straight double quotes"),
        ('{"a": True}', "true, false and null"),
        ('// note\n{"a": 1}', "no comments"),
        ('```json\n{"a": 1}\n```', "``` lines"),
        ('{\n\u00a0"a": 1}', "Line 2, column 1: there is an invisible character, U.00A0"),
        ('\ufeff{"a": 1}', "invisible character, U.FEFF"),
        ('{"a": ', "Expecting value"),
    ],
)
def test_pasted_json(pasted, cause):
    with pytest.raises(InputError, match=cause):
        exact_json.decode(pasted)
