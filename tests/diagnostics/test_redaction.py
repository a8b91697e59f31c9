import json
import re
from base64 import b64encode
from pathlib import Path
from random import Random
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from buslens.bus.diagnostics.redaction import MASK, Redactor, redact_payload, redact_stamps
from buslens.bus.messages.envelope import Envelope
from buslens.bus.messages.headers import EncodedStamp, Headers

SECRET = "hunter2-marker"


def shown(payload, *marked):
    return json.loads(redact_payload(json.dumps(payload).encode(), marked))


def redactor_of(payload, *marked, stamps=()):
    headers = Headers("Test", secrets=marked, stamps=stamps)
    return Redactor.of(Envelope("1", None, headers, body=json.dumps(payload).encode()))


@pytest.mark.parametrize(
    "name",
    """password PASSWORD PassWord dbpassword db_pass passwd pwd new_password2 password_confirmation passphrase
    token accessToken refresh-token X-Auth-Token token_value access_tokens secret client_secret webhookSecret
    AWS_SECRET_ACCESS_KEY api_key apiKey APIKey X-API-KEY apikey Authorization proxy-authorization auth Cookie
    Set-Cookie cookies private_key privateKeyPem card_number cardNumber credit_card cc_number cvv credentials
    jwt user[password] smtp.password secret_key_base""".split(),  # noqa: SIM905
)
def test_a_secret_name_is_masked_at_any_depth_and_in_text(name):
    assert shown({"a": [{"b": {name: SECRET, "id": 7}}]}) == {"a": [{"b": {name: MASK, "id": 7}}]}
    assert Redactor().text(f"with {name}={SECRET} set") == f"with {name}={MASK} set"


@pytest.mark.parametrize(
    "name",
    """max_tokens token_count author authority tokenizer token_type secretary passenger bypass compass key
    cache_key idempotency_key primary_key public_key keyboard card_id discard password_reset_url api_key_id
    token_expires_at has_password auth_user pass_rate first_pass signature""".split(),  # noqa: SIM905
)
def test_an_innocent_name_is_left_alone(name):
    assert shown({name: "plain-value"}) == {name: "plain-value"}


def test_flags_blanks_and_token_amounts_stay_but_other_numbers_do_not():
    innocent = {"input_tokens": 120, "tokens": 5, "reset_password": True, "token": None, "secret": ""}
    assert shown(innocent) == innocent
    assert shown({"card_number": 4242424242424242, "copy": 4242424242424242}) == {
        "card_number": MASK,
        "copy": MASK,
    }


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ([["Authorization", SECRET], ["Accept", "*/*"]], [["Authorization", MASK], ["Accept", "*/*"]]),
        ([{"name": "X-Api-Key", "value": SECRET}], [{"name": "X-Api-Key", "value": MASK}]),
        (["mysql", "--password", SECRET, "shows"], ["mysql", "--password", MASK, "shows"]),
        (json.dumps({"a": {"password": SECRET}, "b": 1}), f'{{"a":{{"password":"{MASK}"}},"b":1}}'),
        (f"user=7&password={SECRET}&next=home", f"user=7&password={MASK}&next=home"),
        ({f"https://u:{SECRET}@example.com/": 1}, {f"https://u:{MASK}@example.com/": 1}),
    ],
)
def test_secrets_in_pairs_strings_and_keys(payload, expected):
    assert shown({"held": payload, "note": f"saw {SECRET}"}) == {"held": expected, "note": f"saw {MASK}"}


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://app:{}@db:5432/shows",
        "redis://:{}@cache/0",
        "amqp://ops@example.com:{}@broker/",
        "https://example.com/feed?id=1&access_token={}&page=2",
        "https://example.com/map?key={}",
        "https://example.com/a.mp3?X-Amz-Signature={}",
        "https://example.com/?next=https%3A%2F%2Fa.example%2F%3Ftoken%3D{}%26b%3D1",
        "got {{'password': '{}', 'user': 'app'}}",
        'body {{"api_key": "{}"}} refused',
        'body "{{\\"api_key\\": \\"{}\\"}}"',
        "Login(user='app', password='{}')",
        "headers [('authorization', '{}')]",
        "headers [(b'cookie', b'{}')]",
        "Authorization: {}\nAccept: */*",
        "sent Bearer {} upstream",
        "invalid token: {}",
        "Server=db;Password={} Database=x",
        "run --password={} now",
        "run --password {} now",
        "Command '['mysql', '--password', '{}', 'shows']' failed",
        "<Login><ns:Password>{}</ns:Password><User>app</User></Login>",
        'API_KEY: str = "{}"',
        "-----BEGIN RSA PRIVATE KEY-----{}-----END RSA PRIVATE KEY-----",
    ],
)
def test_text_that_announces_its_secret(template):
    assert Redactor().text(template.format(SECRET)) == template.format(MASK)


@pytest.mark.parametrize("password", ["p@ss", "a/b+c=", "x:y", "a#b?c", "12345"])
def test_a_url_password_as_people_type_it(password):
    assert Redactor().text(f"mysql://app:{password}@db/shows") == f"mysql://app:{MASK}@db/shows"


@pytest.mark.parametrize(
    "text",
    [
        "https://example.com:8080/@show/episodes",
        "https://example.com/?contact=ops@example.com",
        "ssh://git@example.com/shows.git",
        "Could not refresh token: connection refused",
        "Unexpected token: }",
        "missing bearer credentials",
        "max_tokens=100, input_tokens=20, key=shows/1",
        "expected one of 'password', 'email'",
        "password=None",
        "usage: login --password --verbose <token> file",
    ],
)
def test_innocent_text_is_left_alone(text):
    assert Redactor().text(text) == text


def test_marked_paths_go_through_lists_any_key_and_any_depth():
    payload = {
        "cards": [{"pin": "9999", "n": 1}],
        "by": {"a": {"x": "one"}},
        "tree": {"l": {"r": {"y": "two"}}},
    }
    assert shown(payload, "cards.pin", "by.*.x", "tree.**.y") == {
        "cards": [{"pin": MASK, "n": 1}],
        "by": {"a": {"x": MASK}},
        "tree": {"l": {"r": {"y": MASK}}},
    }


@given(st.text(st.characters(codec="utf-8"), max_size=60))
def test_a_value_is_found_again_however_it_was_escaped(middle):
    secret = f"Zq{middle}Xw99"
    redactor = redactor_of({"pin": secret}, "pin")
    for copy in (
        secret,
        repr(secret),
        repr(secret.encode()),
        json.dumps(secret),
        quote(secret),
        quote_plus(secret),
    ):
        text = redactor.text(f"refused {copy} twice")
        assert "Zq" not in text
        assert "Xw99" not in text
        assert text.startswith("refused ")


def test_parts_of_a_header_and_a_respaced_card_number_recur():
    redactor = redactor_of(
        {
            "Authorization": "Bearer abcdefgh",
            "Cookie": "a=1; sid=0123abcd99",
            "card_number": "4242 4242 4242 4242",
        }
    )
    assert redactor.text("abcdefgh 0123abcd99 4242424242424242") == f"{MASK} {MASK} {MASK}"


def test_bytes_recur_as_an_error_shows_them():
    key = b"\x00\xffraw-marker"
    redactor = redactor_of({"secret": b64encode(key).decode()})
    assert redactor.text(f"bad {key!r} {key.hex()}") == f"bad b'{MASK}' {MASK}"


@pytest.mark.parametrize("length", [19, 20, 21, 40, 4000, 4019, 4020, 4021, 4045, 300_000])
def test_a_value_of_any_length_is_hidden_exactly(length):
    secret = Random(1).randbytes(length).hex()[:length]
    assert Redactor([secret]).text(f"saw {secret} here") == f"saw {MASK} here"


def test_a_message_with_a_binary_body_still_gives_up_its_secrets():
    envelope = Envelope("1", {"pin": "987654"}, Headers("Test", secrets=("pin",)), body=b"\x81\xa3pin")
    assert Redactor.of(envelope).text("bad 987654") == f"bad {MASK}"


def test_a_short_value_recurs_only_as_a_whole_word():
    assert redactor_of({"cvv": "123"}).text("code 123 of order 91234") == f"code {MASK} of order 91234"


def test_a_weak_password_does_not_hide_field_names():
    assert shown({"password": "password"}) == {"password": MASK}


def test_thousands_of_secrets_are_each_found_again():
    rows = shown([{"token": f"tk_{n:08}", "note": f"use tk_{n:08}!", "n": f"row {n}"} for n in range(3000)])
    assert rows == [{"token": MASK, "note": f"use {MASK}!", "n": f"row {n}"} for n in range(3000)]


@pytest.mark.parametrize("limit", range(8, 40, 3))
def test_a_cut_never_leaves_the_start_of_a_secret(limit):
    assert "hun" not in Redactor([SECRET]).text(f"saw this: {SECRET} and more" + "." * 50, limit)
    assert "hun" not in Redactor().text(f"amqp://app:{SECRET}@broker" + "." * 50, limit)


def test_a_body_with_nothing_to_hide_is_returned_as_it_is():
    body = b'{"tenant": "a",  "price": 1.10}'
    assert redact_payload(body, ()) is body


def test_large_integers_stay_exact():
    numbers = [2**53 + 1, -(2**63) - 1, 10**40 + 1]
    assert shown({"token": SECRET, "numbers": numbers})["numbers"] == numbers


@pytest.mark.parametrize(
    "body",
    [
        b'\xff{"password": "hunter2-marker", ',
        b"[" * 5000 + b'{"password":"hunter2-marker"}' + b"]" * 5000,
        b'{"x": "\\ud800", "password": "hunter2-marker"}',
        b'{"x": 1e999, "password": "hunter2-marker"}',
        b'{"\\u0070assword": "hunter2-marker"}',
        b'{"password": "hunter2-marker", "password": null}',
        b'{"password": "hunter2-marker", "copy": "hunter2-marker"',
    ],
    ids=["garbage", "deep", "surrogate", "overflow", "escaped name", "repeated name", "cut short"],
)
def test_an_odd_body_still_loses_its_secret(body):
    assert SECRET.encode() not in redact_payload(body, ())


def test_an_unreadable_body_with_marked_fields_is_masked_whole():
    assert json.loads(redact_payload(b'{"pin": "9999"', ("pin",))) == MASK


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "://",
        "://a:",
        "://a:@",
        "token=",
        'token="',
        "token:[",
        "\\",
        "Bearer ",
        "<token>",
        "--token ",
        "a_",
        "%26",
        "token: a ",
    ],
)
def test_a_megabyte_of_near_misses_is_scanned_to_the_end(unit):
    text = "token @ " + unit * (2**20 // len(unit)) + f'])"\n see https://u:{SECRET}@example.com'
    assert SECRET not in Redactor().text(text)


def test_stamps_are_redacted_and_share_their_secrets_with_the_message():
    stamps = (EncodedStamp("Caller", {"api_key": SECRET, "note": "pin 9999"}),)
    redactor = redactor_of({"pin": "9999"}, "pin", stamps=stamps)
    assert redact_stamps(stamps)[0].fields == {"api_key": MASK, "note": "pin 9999"}
    assert redact_stamps(stamps, redactor)[0].fields == {"api_key": MASK, "note": f"pin {MASK}"}
    assert redactor.text(f"refused {SECRET}") == f"refused {MASK}"


def test_a_stamps_marked_fields_are_hidden():
    stamps = (EncodedStamp("Caller", {"badge": SECRET}, ("badge",)),)
    assert redact_stamps(stamps)[0].fields == {"badge": MASK}
    assert redactor_of({}, stamps=stamps).text(SECRET) == MASK


json_values = st.recursive(
    st.none() | st.integers() | st.text() | st.sampled_from(["token=abc", "a://b:c@d", '{"pwd":1}']),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=8,
)


@given(json_values)
def test_json_stays_json_and_a_second_pass_changes_nothing(value):
    once = shown({"value": value, "password": SECRET})
    assert once["password"] == MASK
    assert shown(once) == once


@pytest.mark.parametrize("text", ["token=abc123 x", "a://b:cdef@g", "Cookie: a=b", "{'pwd': 'abc'}"])
def test_redacted_text_is_stable(text):
    once = Redactor().text(text)
    assert Redactor().text(once) == once != text


def test_the_manuals_examples_are_true():
    manual = (Path(__file__).parents[2] / "docs" / "redaction.md").read_text()
    examples = re.findall(r"^\| `(.+)` \| `(.+)` \|$", manual, re.MULTILINE)
    assert examples
    assert [(text, Redactor().text(text)) for text, _ in examples] == examples
