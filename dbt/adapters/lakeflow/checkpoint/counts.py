"""What an update counted in its input."""

from dataclasses import dataclass, field

from dbt.adapters.lakeflow.checkpoint.serialization import Serializable


@dataclass(frozen=True)
class Counts(Serializable):
    evaluated: int | None = None
    dropped: int | None = None
    quarantined: int | None = None
    rescued: int | None = None
    files: int | None = None
    late: int | None = None
    # Kept, though they broke a rule.
    warned: int | None = None
    replayed: int | None = None
    # Kept out, as they had been erased.
    erased: int | None = None
    # The commits that skipChangeCommits passed over, and the rows that they added, changed or deleted.
    skipped_commits: int | None = None
    skipped: int | None = None
    # Left out, as an earlier row had their key.
    duplicates: int | None = None
    violations: dict[str, int] = field(default_factory=dict)
    # For each check of the whole table, how often that broke it after this update.
    checks: dict[str, int] = field(default_factory=dict)

    def plus(self, other: "Counts") -> "Counts":
        """Add the two. The rules in the sum are those that `other` has."""
        pairs = {name: (own, getattr(other, name)) for name, own in vars(self).items() if not isinstance(own, dict)}
        sums = {name: more if own is None else own + (more or 0) for name, (own, more) in pairs.items()}
        violations = {name: count + self.violations.get(name, 0) for name, count in other.violations.items()}
        return Counts(**sums, violations=violations, checks=other.checks or self.checks)
