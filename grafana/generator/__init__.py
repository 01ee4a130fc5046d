"""Makes grafana/dashboards/. After a change here, run `python -m grafana.generator`."""

import json

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.generator import fleet, gpus, jobs, owners, serving

DASHBOARDS = {"fleet": fleet, "owners": owners, "gpus": gpus, "serving": serving, "jobs": jobs}


def files() -> dict[str, str]:
    return {
        f"{name}.json": json.dumps(module.build(), cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        for name, module in DASHBOARDS.items()
    }
