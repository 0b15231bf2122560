"""A repository's URL, as it is shown and compared."""

import pytest

from umwelten.infra.git import is_same_repository, without_credentials


@pytest.mark.parametrize("credentials", ["token", "kim:secret", "kim:p@ssword", "kim@example.com:secret"])
def test_no_part_of_a_password_is_left_in_a_url(credentials):
    url = f"https://{credentials}@git.example/a/b@c.git"

    assert without_credentials(f"{url} failed") == "https://git.example/a/b@c.git failed"
    assert is_same_repository(url, "https://git.example/a/b@c/")
