"""Conversion of a report to JUnit XML."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dbscan_spec._utils.formatting import escape_control_characters, quote_last_lines
from dbscan_spec._utils.spec_data import get_spec_version
from dbscan_spec.conformance.outcomes import Outcome, Result
from dbscan_spec.conformance.report import Report


def junit_xml(report: Report) -> str:
    """Return ``report`` as JUnit XML, with a ``testcase`` element for each case.

    Known failures, undecided answers and cases that were not run are all marked as skipped.
    """
    plan = report.plan
    name = escape_control_characters(report.name)
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=f"dbscan-spec: {name}", time=f"{report.seconds:.3f}")
    SubElement(
        SubElement(suite, "properties"), "property", name="spec_version", value=get_spec_version()
    )

    def add_test_case(group: str, case_id: str, seconds: float = 0) -> Element:
        names = {"classname": f"dbscan-spec.{group}", "name": escape_control_characters(case_id)}
        return SubElement(suite, "testcase", names, time=f"{seconds:.3f}")

    text_by_outcome: dict[Outcome, str] = {}
    for entry in report.failures:
        text_by_outcome |= dict.fromkeys(entry.outcomes, str(entry))
    for outcome in report.outcomes:
        case = outcome.case
        message = escape_control_characters(outcome.message)
        element = add_test_case(case.group, case.id, outcome.seconds)
        if outcome.result is Result.FAILED:
            failure = SubElement(element, "failure", message=message, type=str(outcome.fault))
            failure.text = text_by_outcome[outcome]
            if stderr := quote_last_lines(outcome.reply.stderr):
                SubElement(element, "system-err").text = "\n".join(stderr)
        elif outcome.result is Result.KNOWN:
            reason = escape_control_characters(plan.known_failures.get_reason(outcome))
            SubElement(element, "skipped", message=f"known failure: {reason}")
        elif outcome.result is not Result.PASSED:
            SubElement(element, "skipped", message=message)
    for case in plan.cases[len(report.outcomes) :]:
        SubElement(
            add_test_case(case.group, case.id), "skipped", message=f"not run: {report.stopped}"
        )
    if report.exit_code > 1:  # CI would report a run with only skipped tests as successful.
        SubElement(add_test_case("run", "something is judged"), "error", message=report.headline)
    totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for total, tag in totals.items():
        suite.set(total, str(len(suite.findall(f".//{tag}"))))
    summary = [report.title, *report.notes(), report.headline]
    SubElement(suite, "system-out").text = "\n".join(map(escape_control_characters, summary))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
