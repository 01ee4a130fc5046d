from pathlib import Path

from grafana.generator import files

for name, text in files().items():
    (Path(__file__).parents[1] / "dashboards" / name).write_text(text)
