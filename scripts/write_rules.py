"""Write the recording rules in rules/ from the PromQL that the report uses."""

from pathlib import Path

from gputally.query.bundle import generated_files

if __name__ == "__main__":
    for name, text in generated_files().items():
        (Path(__file__).parents[1] / "rules" / name).write_text(text)
