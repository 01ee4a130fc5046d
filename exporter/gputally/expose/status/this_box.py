"""This exporter's own box. Reading it changes nothing: no counter is saved, served or marked as seen."""

import socket
import time
from collections.abc import Sequence

from gputally.collectors import Context
from gputally.expose.runner import Health
from gputally.expose.status.gauges import gpu_views, server_views
from gputally.expose.status.recent_requests import RecentRequests
from gputally.expose.status.view import BoxView, problems_of
from gputally.ledger.gpu.activity import saved_activity
from gputally.ledger.llm.samples import BackendStatus


def this_box(context: Context, healths: Sequence[Health], requests: RecentRequests) -> BoxView:
    gauges = context.store.gauges()
    backends: Sequence[BackendStatus] = getattr(context.collectors.get("llm"), "latest", tuple)()
    yet_to_work = {labels for labels, last in saved_activity(context.store).items() if not last.worked}
    return BoxView(
        name=socket.gethostname(),
        problems=problems_of(finding for health in healths for finding in health.findings()),
        gpus=gpu_views(gauges, time.time(), yet_to_work),
        servers=server_views(gauges, {backend.labels: backend.generated_rate for backend in backends}),
        requests=requests.views(),
    )
