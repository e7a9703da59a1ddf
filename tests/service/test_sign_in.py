"""Single sign-on, throttling, idle sessions and expiry."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from urllib.parse import urlsplit

import httpx2
import pytest
from joserfc.jwk import RSAKey
from pydantic import ValidationError
from sqlalchemy import update

from radloop.errors import NotSignedIn, TooManyAttempts
from radloop.platform.settings import Settings
from radloop.rules.users import signin
from radloop.tables.base import utcnow
from radloop.tables.users import PasswordAttempt, Token
from radloop_client import Client
from tests.support.provider import CLIENT, Provider
from tests.support.site import Site, page_headers, refused, unique

PASSWORD = "a long enough phrase"
GROUPS = {"readers": "CN=Radiology,DC=example; locums", "engineers": "ml", "admins": "it"}


@pytest.fixture(scope="module")
def sso(tmp_path_factory):
    with Provider() as provider:
        oidc = {"issuer": provider.issuer} | CLIENT | GROUPS
        with closing(Site(data_dir=tmp_path_factory.mktemp("sso"), oidc=oidc)) as site:
            site.provider = provider
            yield site


def to_provider(site, http, subject, next="", **claims):
    """The address that the provider sends the browser back to."""
    site.provider.claims = {"sub": subject} | claims
    return http.get(http.get("/sign-in/oidc", params={"next": next}).headers["location"]).headers["location"]


def sign_on(site, subject, name, *groups, **claims):
    http = site.anonymous()
    claims |= {"preferred_username": name, "groups": groups}
    return http, http.get(to_provider(site, http, subject, **claims))


def test_groups_set_the_role_at_every_sign_on(sso):
    http, reply = sign_on(sso, "1", "first", "canteen", "CN=Radiology,DC=example", next="/account")
    assert (reply.headers["location"], http.get("/api/v1/me").json()["role"]) == (
        f"{sso.url}/account",
        "reader",
    )
    headers = page_headers(http.get("/api/v1/me").json()["name"])
    assert http.put("/api/v1/me/password", json={"password": PASSWORD}, headers=headers).status_code == 403
    with refused(409, "single sign-on"):
        sso.admin.create_link("first")
    again, reply = sign_on(sso, "1", "renamed", "locums", "ml", next="//elsewhere.example/x")
    assert urlsplit(reply.headers["location"]).netloc == urlsplit(sso.url).netloc
    assert again.get("/api/v1/me").json().items() >= {"name": "first", "role": "engineer"}.items()
    script = Client(sso.url, sso.admin.create_token("first").token)
    assert "none of the groups" in sign_on(sso, "1", "first", "canteen")[1].text
    assert again.get("/api/v1/me").status_code == 401
    with refused(401):
        script.me()


def test_a_name_takes_over_no_account_unless_an_admin_says_so(sso):
    name = sso.admin.create_user(unique("local"), "reader").name
    for taken in ("admin", name):
        http, reply = sign_on(sso, "2", taken, "it")
        assert (reply.status_code, http.get("/api/v1/me").status_code) == (403, 401)
    sso.admin.change_user(name, sso=True)
    assert sign_on(sso, "2", name, "it")[0].get("/api/v1/me").json()["name"] == name
    assert sign_on(sso, "3", name, "it")[1].status_code == 403
    sso.admin.change_user(name, disabled=True)
    assert "disabled" in sign_on(sso, "2", name, "it")[1].text


def test_a_return_works_once_and_only_in_the_browser_that_left(sso):
    with sso.anonymous() as http, sso.anonymous() as other:
        back = to_provider(sso, http, "4", preferred_username="fourth", groups=["ml"])
        assert [each.get(back).status_code for each in (other, http, http)] == [403, 303, 403]


def test_a_token_that_is_not_the_providers_or_not_for_this_sign_on_is_refused(sso, monkeypatch):
    for wrong in ({"aud": "other"}, {"iss": "http://127.0.0.1:9"}, {"nonce": "other"}, {"exp": 1}):
        assert sign_on(sso, "5", "fifth", "it", **wrong)[1].status_code == 403, wrong
    monkeypatch.setattr(sso.provider, "signing_key", RSAKey.generate_key(2048))
    assert "InvalidIDToken" in sign_on(sso, "5", "fifth", "it")[1].text
    assert "fifth" not in [user.name for user in sso.admin.users()]


def test_groups_may_be_nested_single_or_only_in_the_userinfo(sso, monkeypatch):
    monkeypatch.setattr(sso.backend.settings.oidc, "groups_claim", "realm_access.roles")
    monkeypatch.setattr(sso.provider, "userinfo", {"realm_access": {"roles": "ml"}})
    assert sign_on(sso, "6", "sixth")[0].get("/api/v1/me").json()["role"] == "engineer"


@pytest.mark.parametrize(
    ("oidc", "cause"),
    [({"issuer": "http://sso.example"} | GROUPS, "issuer"), ({"issuer": "https://sso.example"}, "groups")],
)
def test_an_unsafe_or_useless_provider_is_refused_at_start(oidc, cause):
    with pytest.raises(ValidationError, match=cause):
        Settings(oidc=oidc | {"client_id": "radloop"})


def with_password(site):
    name, http = site.admin.create_user(unique("user"), "reader").name, site.anonymous()
    http.post("/api/v1/session/link", json={"token": site.admin.create_link(name).url.split("#")[1]})
    http.put(
        "/api/v1/me/password", json={"password": PASSWORD}, headers=page_headers(name)
    ).raise_for_status()
    return name, http


def test_guessing_is_throttled_even_in_parallel_and_for_unknown_names(site):
    name, http = with_password(site)

    def attempt(name, password="wrong"):
        return httpx2.post(
            f"{site.url}/api/v1/session",
            json={"name": name, "password": password},
            trust_env=False,
            timeout=60,
        )

    with ThreadPoolExecutor(10) as pool:
        assert [reply.status_code for reply in pool.map(attempt, [unique("nobody")] * 10)].count(401) <= 5
    assert [attempt(name).status_code for _ in range(6)] == [401] * 5 + [429]
    assert 800 < int(attempt(name.upper(), PASSWORD).headers["retry-after"]) <= 900
    change = {"current": PASSWORD, "password": PASSWORD}
    assert http.put("/api/v1/me/password", json=change, headers=page_headers(name)).status_code == 429
    assert signin.sign_in_with_password(site.backend, name, PASSWORD, "192.0.2.1")  # their own computer
    with site.backend.database.write() as db:
        db.execute(update(PasswordAttempt).values(at=utcnow() - timedelta(minutes=16)))
    assert attempt(name, PASSWORD).status_code == 200


def test_guesses_from_many_addresses_add_up(embedded_site, monkeypatch):
    name, _ = with_password(embedded_site)
    monkeypatch.setattr(signin, "_verify", lambda *_: False)  # the real one is slow on purpose
    for number in range(21):
        with pytest.raises(NotSignedIn if number < 20 else TooManyAttempts):
            signin.sign_in_with_password(embedded_site.backend, name, "wrong", f"192.0.2.{number}")


def test_passwords_can_be_turned_off(embedded_site, monkeypatch):
    name, http = with_password(embedded_site)
    monkeypatch.setattr(embedded_site.backend.settings, "passwords", False)
    assert http.post("/api/v1/session", json={"name": name, "password": PASSWORD}).status_code == 403


def test_an_idle_session_ends_though_its_page_keeps_asking(site, monkeypatch):
    _, http = with_password(site)

    def status_after(minutes, header):
        monkeypatch.setattr(
            "radloop.rules.users.tokens.utcnow", lambda: utcnow() + timedelta(minutes=minutes)
        )
        return http.get("/api/v1/me", headers={"X-Radloop-Page": header}).status_code

    assert [status_after(*each) for each in ((25, "1"), (50, "idle"), (56, "1"))] == [200, 200, 401]


def test_tokens_expire(site):
    name = site.admin.create_user(unique("user"), "reader").name
    usual, brief = site.admin.create_token(name), site.admin.create_token(name, days=2)
    assert [round((each.expires_at - utcnow()) / timedelta(days=1)) for each in (usual, brief)] == [365, 2]
    with refused(422, "at most 365"):
        site.admin.create_token(name, days=366)
    with site.backend.database.write() as db:
        db.execute(update(Token).where(Token.id == brief.id).values(expires_at=utcnow()))
    with refused(401, "expired"):
        Client(site.url, brief.token).me()
    assert [each.id for each in site.admin.tokens(name)] == [usual.id]
