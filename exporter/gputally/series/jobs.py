"""Active and recent runs on Hugging Face Jobs. A figure that the Hub would not tell is absent."""

from gputally.series import gauge

_RUN = ("run",)

ACTIVE = gauge("run_active", "1 while the run has a job that waits or runs, else 0.", _RUN)
STARTED = gauge("run_start_timestamp_seconds", "Unix time at which the run was launched.", _RUN)
HEARTBEAT = gauge("run_heartbeat_timestamp_seconds", "Unix time of the newest heartbeat of any worker.", _RUN)
WORKERS = gauge(
    "run_workers",
    "Workers in each state: unstarted, starting, running, writing, stale, done, error or unknown."
    " They add up to the run's shards.",
    (*_RUN, "state"),
)
ROWS_DONE = gauge(
    "run_rows_done", "Rows that the workers' latest attempts have done. A retry lowers it.", _RUN
)
ROWS_PLANNED = gauge("run_rows_planned", "Rows in the whole run.", _RUN)
ROWS_PER_SECOND = gauge("run_rows_per_second", "The running workers' mean rates, added up.", _RUN)
TOKENS_DONE = gauge("run_tokens_done", "The workers' estimate of the tokens in the rows done.", _RUN)
ETA = gauge("run_eta_seconds", "Time until the slowest shard has done its rows.", _RUN)
GPU_UTILIZATION = gauge("run_gpu_utilization_ratio", "The mean over the running workers' GPUs.", _RUN)
COST = gauge(
    "run_cost_usd", "Estimate: price times running time, of every attempt and the consolidator.", _RUN
)
COST_CEILING = gauge(
    "run_cost_ceiling_usd",
    "Shards times time-out times price, plus what earlier attempts and the consolidator have cost.",
    _RUN,
)
