"""Results as JUnit XML, which CI servers read."""

import re
from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .suites import Result

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def as_junit(results: list[Result]) -> bytes:
    root = Element("testsuites", _totals(results))
    for file, group in groupby(results, lambda result: _text(result.file)):
        own = list(group)
        suite = SubElement(root, "testsuite", _totals(own), name=file)
        for result in own:
            facts = {"classname": file, "file": file, "line": str(result.line), "time": f"{result.seconds:.3f}"}
            case = SubElement(suite, "testcase", facts, name=_text(result.name))
            if result.failures:
                SubElement(case, "failure", message=_text(result.failures[0])).text = _text("\n".join(result.failures))
    indent(root)
    xml: bytes = tostring(root, "utf-8", xml_declaration=True)
    return xml + b"\n"


def _totals(results: list[Result]) -> dict[str, str]:
    failed, seconds = sum(bool(result.failures) for result in results), sum(result.seconds for result in results)
    return {"tests": str(len(results)), "failures": str(failed), "errors": "0", "time": f"{seconds:.3f}"}


def _text(text: str) -> str:
    return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], text)
