"""A small OpenID provider on loopback. It signs in whoever `claims` describes, without asking."""

import base64
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey

CLIENT = {"client_id": "radloop", "client_secret": "secret"}


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.issuer, self.codes = f"http://127.0.0.1:{self.server_port}", {}
        self.key = self.signing_key = RSAKey.generate_key(2048, {"kid": "1"})
        self.claims, self.userinfo = {}, {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, url = self.server, urlsplit(self.path)
        if url.path == "/authorization":
            asked, code = dict(parse_qsl(url.query)), secrets.token_hex()
            provider.codes[code] = asked
            return self._reply(
                {},
                302,
                Location=f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}",
            )
        endpoints = {
            f"{name}_endpoint": f"{provider.issuer}/{name}" for name in ("authorization", "token", "userinfo")
        }
        documents = {
            "/.well-known/openid-configuration": endpoints
            | {"issuer": provider.issuer, "jwks_uri": f"{provider.issuer}/keys"},
            "/keys": KeySet([provider.key]).as_dict(private=False),
            "/userinfo": {"sub": provider.claims.get("sub")} | provider.userinfo,
        }
        return self._reply(documents[url.path])

    def do_POST(self):
        provider, form = (
            self.server,
            dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())),
        )
        asked = provider.codes.pop(form["code"], {})
        challenge = (
            base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            .decode()
            .rstrip("=")
        )
        client = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
        if (asked.get("code_challenge"), client) != (challenge, ":".join(CLIENT.values())):
            return self._reply({"error": "invalid_grant"}, 400)
        now = int(time.time())
        claims = {
            "iss": provider.issuer,
            "aud": asked["client_id"],
            "nonce": asked["nonce"],
            "iat": now,
            "exp": now + 60,
        }
        signed = jwt.encode({"alg": "RS256", "kid": "1"}, claims | provider.claims, provider.signing_key)
        return self._reply({"access_token": "opaque", "token_type": "Bearer", "id_token": signed})

    def _reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Type": "application/json"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
