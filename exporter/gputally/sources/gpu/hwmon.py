"""Finds and reads a card's hwmon sensors. Their numbers vary between cards, so they are chosen by label."""

from pathlib import Path

from gputally.sources.small_files import integer_of, names_in, text_of


class Sensors:
    def __init__(self, device: Path) -> None:
        self._files = {
            name: device / "hwmon" / folder / name
            for folder in reversed(names_in(device / "hwmon"))
            if "_gt" not in text_of(device / "hwmon" / folder / "name")  # skip the sensors of a single tile
            for name in names_in(device / "hwmon" / folder)
        }

    def find(
        self, kind: str, *, labels: tuple[str, ...] = (), files: tuple[str, ...] = ("input",)
    ) -> list[Path]:
        """The files for a reading, best first: those with `labels`, then channel 1 if it has no label."""
        labelled = {
            text_of(path): name.removesuffix("_label")
            for name, path in self._files.items()
            if name.startswith(kind) and name.endswith("_label")
        }
        channels = [labelled[label] for label in labels if label in labelled]
        if f"{kind}1" not in labelled.values():
            channels.append(f"{kind}1")
        names = (f"{channel}_{file}".rstrip("_") for channel in channels for file in files)
        return [self._files[name] for name in names if name in self._files]


def first_value(paths: list[Path], per_unit: float) -> float | None:
    """The value of the first file that can be read, divided by `per_unit`."""
    for path in paths:
        if (value := integer_of(path)) is not None:
            return value / per_unit
    return None
