"""The result of one check, and how a list of them is printed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    subject: str
    check: str
    #: A warning may be intended, such as a silent radio, so only a fault fails the command.
    status: Literal["ok", "warning", "fault"]
    detail: str
    mend: str = ""


def describe(findings: Sequence[Finding]) -> str:
    lines = []
    for subject in dict.fromkeys(finding.subject for finding in findings):
        lines.append(subject)
        for finding in findings:
            if finding.subject == subject:
                lines.append(f"  {finding.status:8} {finding.check:14} {finding.detail}")
                if finding.mend:
                    lines.append(f"  {'':23} {finding.mend}")
    statuses = [finding.status for finding in findings]
    lines.append(f"Faults: {statuses.count('fault')}. Warnings: {statuses.count('warning')}.")
    return "\n".join(lines)
