"""Reading and computing Signature Version 4."""

import hashlib
import hmac
import re
from dataclasses import dataclass
from urllib.parse import quote

from sim.web import Request

AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=([^/]+)/(\d{8})/([^/]*)/([^/]+)/aws4_request, ?"
    r"SignedHeaders=([^,]+), ?Signature=(\w+)"
)


@dataclass(frozen=True)
class Signature:
    access_key: str
    day: str
    region: str
    service: str
    signed_headers: str
    value: str

    @property
    def scope(self) -> str:
        return f"{self.day}/{self.region}/{self.service}/aws4_request"

    def header(self) -> str:
        return (
            f"AWS4-HMAC-SHA256 Credential={self.access_key}/{self.scope}, "
            f"SignedHeaders={self.signed_headers}, Signature={self.value}"
        )

    def compute(self, request: Request, secret: str) -> str:
        """What `value` must be for `request`."""
        query = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in request.query.items())
        headers = ((name, " ".join(request.headers.get(name, "").split())) for name in self.signed_headers.split(";"))
        canonical = [
            request.method,
            quote(request.path),
            "&".join(f"{name}={value}" for name, value in query),
            "".join(f"{name}:{value}\n" for name, value in headers),
            self.signed_headers,
            request.headers.get("x-amz-content-sha256") or hashlib.sha256(request.body).hexdigest(),
        ]
        digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
        text = "\n".join(["AWS4-HMAC-SHA256", request.headers.get("x-amz-date", ""), self.scope, digest])
        key = f"AWS4{secret}".encode()
        for part in [*self.scope.split("/"), text]:
            key = hmac.digest(key, part.encode(), "sha256")
        return key.hex()


def signature_of(request: Request) -> Signature | None:
    found = AUTHORIZATION.fullmatch(request.headers.get("authorization", ""))
    return Signature(*found.groups()) if found else None
