"""Reading scrapes as Prometheus would."""

from itertools import pairwise

from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    """Names are given without `gputally_`, and labels as keywords."""

    def __init__(self, text):
        self.text = text
        self._samples = {}
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                self._samples.setdefault(sample.name.removeprefix("gputally_"), []).append(sample)

    def samples(self, name, /, **labels):
        wanted = {(key, str(value)) for key, value in labels.items()}
        return [sample for sample in self._samples.get(name, []) if wanted <= sample.labels.items()]

    def value(self, name, /, **labels):
        """The one matching series' value, or None where it is absent."""
        found = self.samples(name, **labels)
        assert len(found) <= 1, f"several series match: {found}"
        return found[0].value if found else None

    def total(self, name, /, **labels):
        return sum(sample.value for sample in self.samples(name, **labels))


def growth(values):
    """What Prometheus would count: the first value is not growth, and a fall is a restart from 0."""
    return sum(new - old if new >= old else new for old, new in pairwise(values))


def increase(scrapes, name, /, **labels):
    series = {}
    for scrape in scrapes:
        for sample in scrape.samples(name, **labels):
            series.setdefault(frozenset(sample.labels.items()), []).append(sample.value)
    return sum(map(growth, series.values()))
