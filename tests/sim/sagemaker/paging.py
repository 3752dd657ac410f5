"""The filters, order and pages that the list operations share."""

from collections.abc import Iterable

from sim.aws.errors import invalid
from sim.sagemaker.model import Json


def page(items: Iterable[Json], params: Json, kind: str, longest: int) -> tuple[list[Json], Json]:
    """One page of summaries of a `kind`, and the NextToken member if more follow."""
    column = {"Name": f"{kind}Name", "Status": f"{kind}Status"}.get(params["SortBy"], "CreationTime")
    chosen = [
        item for item in items if params.get("NameContains", "") in item[f"{kind}Name"] and _in_time(item, params)
    ]
    chosen.sort(key=lambda item: item[column], reverse=params["SortOrder"] == "Descending")
    token = params.get("NextToken", "from-0")
    if not token.startswith("from-") or not token[5:].isdecimal():
        raise invalid("Invalid pagination token.")
    start = int(token[5:])
    end = start + min(params.get("MaxResults", 10), longest)
    return chosen[start:end], {"NextToken": f"from-{end}"} if end < len(chosen) else {}


def _in_time(item: Json, params: Json) -> bool:
    return all(
        params.get(f"{name}After", 0) < item[name] < params.get(f"{name}Before", float("inf"))
        for name in ("CreationTime", "LastModifiedTime")
    )
