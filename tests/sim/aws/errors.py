"""AWS errors, in the shape of each wire protocol."""

import json
from xml.sax.saxutils import escape

from sim.web import Reply

JSON_1_1 = "application/x-amz-json-1.1"


class AwsError(Exception):
    def __init__(self, code: str, message: str, status: int = 400, headers: dict[str, str] | None = None) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.status = status
        self.headers = headers or {}

    def reply(self, service: str) -> Reply:
        fields = f"<Code>{self.code}</Code><Message>{escape(self.message)}</Message>"
        match service:
            case "s3":
                kind, body = "application/xml", f"<Error>{fields}</Error>"
            case "ec2":
                kind, body = "text/xml", f"<Response><Errors><Error>{fields}</Error></Errors></Response>"
            case "sts" | "iam":
                kind, body = "text/xml", f"<ErrorResponse><Error><Type>Sender</Type>{fields}</Error></ErrorResponse>"
            case "registry":
                kind, body = "application/json", json.dumps({"errors": [{"code": self.code, "message": self.message}]})
            case _:
                kind, body = JSON_1_1, json.dumps({"__type": self.code, "message": self.message})
        return Reply(self.status, body.encode(), {"content-type": kind, **self.headers})


def invalid(message: str) -> AwsError:
    return AwsError("ValidationException", message)


def throttled(service: str) -> AwsError:
    match service:
        case "s3":
            return AwsError("SlowDown", "Please reduce your request rate.", 503)
        case "ec2":
            return AwsError("RequestLimitExceeded", "Request limit exceeded.", 503)
        case "sts" | "iam":
            return AwsError("Throttling", "Rate exceeded")
        case "registry":
            return AwsError("TOOMANYREQUESTS", "Rate exceeded", 429)
        case _:
            return AwsError("ThrottlingException", "Rate exceeded")
