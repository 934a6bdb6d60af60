"""What `feedback --share` takes out of a prompt. The keys are made up."""

import pytest

from skillramp.core.secrets import redact

RANDOM = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
PEM = f"-----BEGIN RSA PRIVATE KEY-----\nMII{RANDOM}\nshort\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("Use {} to push.", f"ghp_{RANDOM}"),
        ("用{}登录", "sk-ant-api03-" + "abcdefgh" * 11),
        ("The key is {}.", "AKIA" + "IOSFODNN7EXAMPLE"),
        ("Log in with {}", "skr_" + "x" * 43),
        ("Given\n{}\nsign it.", PEM),
        ("Given\n{}", PEM[:80]),
        ("DB_PASSWORD={} make", "hunter2"),
        ('{{"api_key": {}, "n": 1}}', '"two words"'),
        ("My password is {} here", "hunter2"),
        ("密码：{}，请登录", "hunter2"),
        ("postgres://app:{}@db/shop", "p@ss"),
        ("Authorization: Bearer {}", "abcdefghijklmnop.qrs"),
        ("Try {} there", RANDOM),
    ],
)
def test_all_of_a_secret_goes_and_nothing_else(around, secret):
    assert redact(around.format(secret)) == (around.format("[redacted]"), 1)


def test_ordinary_text_stays():
    text = (
        "Sum up src/skillramp/catalog/controller/worst_sessions.py, with max_tokens: 4000.\n"
        "See https://example.com:8443/a@b, the password, and test_that_a_long_name_stays_as_it_is"
    )
    assert redact(text) == (text, 0)
