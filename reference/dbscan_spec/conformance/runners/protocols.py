"""Format the requests and parse the replies of the JSON-lines, text and files protocols."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from dbscan_spec.conformance.case import Case, serialize_case
from dbscan_spec.conformance.reply import Fault, FaultCode, Reply
from dbscan_spec.inputs.parameters import format_value

#: A decoded reply, whose values have not been validated.
type JsonObject = dict[str, Any]

_EXCEPTION_CODES = (FaultCode.LABELS_NOT_FOUND, FaultCode.ACCESS_DENIED)
# Far deeper than any valid reply, and shallow enough that parsing cannot overflow the stack.
_MAX_DEPTH = 100
_MAX_MESSAGE_LENGTH = 500
_JSON_ONLY_FIELDS = ("weights", "new_points", "steps")
_MAX_LIST_LENGTH = 100_000
_INTEGER_PATTERN = re.compile(rb"[-+]?\d{1,30}")


def compute_reply_size_limit(case: Case) -> int:
    """Return the maximum size in bytes of a reply to ``case``."""
    new_points = case.new_points
    return 1_000_000 + 100 * (len(case.points) + (0 if new_points is None else len(new_points)))


def format_json_request(case: Case) -> str:
    """Format ``case`` as one request line of the JSON-lines protocol."""
    data = serialize_case(case)
    keys = ("points", "eps", "min_pts", "metric", *_JSON_ONLY_FIELDS)
    return json.dumps({key: data[key] for key in keys if key in data}) + "\n"


def reject_json_only(case: Case, protocol: str) -> Reply | None:
    """Return an ``unsupported`` reply if ``case`` has a field that only JSON can carry."""
    for key in _JSON_ONLY_FIELDS:
        if getattr(case, key) is not None:
            return Reply(unsupported=f"the {protocol} protocol has no {key}")
    return None


def format_point_rows(case: Case, separator: str) -> str:
    """Format each point of ``case`` as a line of coordinates joined by ``separator``."""
    n, d = case.points.shape
    row: str = separator.join(["%r"] * d) + "\n"
    return row * int(n) % tuple(case.points.ravel().tolist())


def format_text_request(case: Case) -> str:
    """Format ``case`` as the complete stdin of the text protocol."""
    n, d = case.points.shape
    return f"{n} {d} {float(case.eps)!r} {case.min_pts}\n{format_point_rows(case, ' ')}"


def reject_syntax(message: str, output: bytes) -> Reply:
    """Return the reply for an ``output`` that cannot be parsed."""
    detail = output.strip()[:80].decode(errors="replace")
    return Reply(
        fault=Fault.MALFORMED, message=message, code=FaultCode.INVALID_SYNTAX, detail=detail
    )


def _reject_output(problem: str, output: bytes) -> Reply:
    """Return the reply for a ``problem`` with stdout, quoting the start of ``output``."""
    excerpt = repr(output[:80].decode(errors="replace")) + ("..." if output[80:] else "")
    message = f"the answer {problem}: {excerpt} (write anything else to standard error)"
    return reject_syntax(message, output)


def _pack_labels(labels: object) -> object:
    """Convert a long list of integers to an array, to save memory: a run keeps every reply."""
    if (
        isinstance(labels, list)
        and len(labels) > _MAX_LIST_LENGTH
        and set(map(type, labels)) == {int}
    ):
        with suppress(OverflowError):
            return np.array(labels, np.int64)
    return labels


def parse_reply_object(data: JsonObject) -> Reply:
    """Convert ``data``, a decoded object of the JSON-lines protocol, to a reply."""
    if data.get("error") is not None:
        text = str(data["error"])[:_MAX_MESSAGE_LENGTH]
        kind = data.get("error_kind")
        code = FaultCode(kind) if kind in _EXCEPTION_CODES else FaultCode.REPORTED_ERROR
        # The LABELS_NOT_FOUND message comes from this package, not from the implementation.
        detail = "" if code is FaultCode.LABELS_NOT_FOUND else text
        return Reply(fault=Fault.ERROR, message=text, code=code, detail=detail)
    if data.get("unsupported") is not None:
        return Reply(
            unsupported=str(data["unsupported"])[:_MAX_MESSAGE_LENGTH] or "no reason given"
        )
    if "labels" in data:
        reply = Reply(_pack_labels(data["labels"]), data.get("core"))
    elif "clusters" in data and "noise" in data:
        reply = Reply(core=data.get("core"), index_lists=(data["clusters"], data["noise"]))
    else:
        expected = "labels, clusters with noise, unsupported or error"
        message = f"the answer has no {expected}: {format_value(data)}"
        return Reply(fault=Fault.MALFORMED, message=message, code=FaultCode.MISSING_KEY)
    reply = replace(reply, predictions=data.get("predictions"))
    if data.get("modified") is True:
        return replace(reply, fault=Fault.MODIFIES_INPUT, message="the caller's array was modified")
    return reply


def _is_too_deep(output: bytes) -> bool:
    """Return whether the brackets in ``output`` nest deeper than ``_MAX_DEPTH``."""
    if output.count(b"[") + output.count(b"{") <= _MAX_DEPTH:
        return False
    codes = np.frombuffer(output, np.uint8)
    depth_changes = np.isin(codes, list(b"[{")).astype(np.int8) - np.isin(codes, list(b"]}"))
    return bool(depth_changes[depth_changes != 0].cumsum().max() > _MAX_DEPTH)


def parse_json_reply(
    output: bytes, parse_object: Callable[[JsonObject], Reply] = parse_reply_object
) -> Reply:
    """Decode ``output`` as one JSON object, and convert it to a reply with ``parse_object``."""
    if _is_too_deep(output):
        return reject_syntax(
            f"the answer is nested over {_MAX_DEPTH} deep; labels are flat", output
        )
    try:
        data = json.loads(output.decode())
    except ValueError, RecursionError:
        data = None
    if not isinstance(data, dict):
        return _reject_output("is not one JSON object on one line", output)
    return parse_object(data)


def parse_text_reply(output: bytes) -> Reply:
    """Parse ``output`` as integer labels separated by whitespace."""
    tokens = output.split()
    for token in tokens:
        if not _INTEGER_PATTERN.fullmatch(token):
            return _reject_output("must be integers alone", token)
    return Reply(list(map(int, tokens)))
