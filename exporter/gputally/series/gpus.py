"""GPUs and their owners.

A reading that a card or its driver lacks is absent. While a card does not answer it keeps only its
counters, `gpu_info` and `gpu_up`. `gpu` is the vendor's own index, so two vendors' cards can share one:
`uuid` tells them apart. The `gpu_mig_` series also show AMD's partitions.
"""

from gputally.series import counter, gauge

_GPU = ("gpu", "uuid", "gpu_model")
_OWNER = ("owner_kind", "owner", "gpu_model")
_HOLDER = (*_GPU, "owner_kind", "owner", "workload")
_MIG = (*_GPU, "mig_uuid", "profile")
_WORKLOAD_LINGER = 600.0

# The ledger
GPU_OBSERVED = counter("gpu_observed_seconds_total", "Time in which the GPU answered.", _GPU)
GPU_ALLOCATED = counter(
    "gpu_allocated_seconds_total", "Observed time in which the GPU was reserved or held by a process.", _GPU
)
GPU_USED = counter("gpu_used_seconds_total", "Allocated time in which a kernel ran.", _GPU)
GPU_UNMEASURED = counter(
    "gpu_unmeasured_seconds_total", "Allocated time with no utilisation reading. It is not idle.", _GPU
)
GPU_ENERGY = counter("gpu_energy_joules_total", "Energy drawn in observed time, held or free.", _GPU)
OWNER_ALLOCATED = counter("owner_allocated_seconds_total", "The owner's part of allocated GPU time.", _OWNER)
OWNER_USED = counter("owner_used_seconds_total", "The owner's part of used GPU time.", _OWNER)
OWNER_UNMEASURED = counter(
    "owner_unmeasured_seconds_total", "The owner's part of unmeasured GPU time.", _OWNER
)
OWNER_ENERGY = counter(
    "owner_energy_joules_total", "The owner's part of the energy, which follows allocated time.", _OWNER
)
WORKLOAD_ALLOCATED = counter(
    "workload_allocated_seconds_total",
    "The workload's part of its owner's allocated time on this GPU. It stays 10 minutes after the workload "
    "has left, and at most `owners.workload_limit` have one.",
    _HOLDER,
    linger=_WORKLOAD_LINGER,
)
WORKLOAD_USED = counter(
    "workload_used_seconds_total", "The workload's part of used time.", _HOLDER, linger=_WORKLOAD_LINGER
)
WORKLOAD_UNMEASURED = counter(
    "workload_unmeasured_seconds_total",
    "The workload's part of unmeasured time.",
    _HOLDER,
    linger=_WORKLOAD_LINGER,
)
GPU_PRICE = gauge(
    "gpu_price_per_hour",
    "The price of a GPU-hour, from `report.prices`, and today's `report.rates` without node labels.",
    ("gpu_model", "currency"),
)

# Who holds each GPU now
HOLDER_INFO = gauge(
    "gpu_holder_info",
    "1 for each workload that holds the GPU now. `basis` is `reservation`, `process`, `both`, or "
    "`activity` where the GPU works or holds memory with no process visible.",
    (*_HOLDER, "basis"),
)
HOLDER_MEMORY = gauge("gpu_holder_memory_bytes", "GPU memory that the workload's processes hold.", _HOLDER)
HOLDER_UTILIZATION = gauge(
    "gpu_holder_utilization_ratio", "The workload's part of the GPU's utilisation.", _HOLDER
)
HOLDER_LAST_ACTIVE = gauge(
    "gpu_holder_last_active_timestamp_seconds",
    "Unix time at which the workload last worked on this GPU, or else took it. Work is a minute with over 1% "
    "use. It survives the exporter's restarts, and is absent where use is unmeasured.",
    _HOLDER,
)

# Readings
GPU_INFO = gauge("gpu_info", "Always 1, with the GPU's identity.", (*_GPU, "vendor", "driver", "pci_bus_id"))
GPU_UP = gauge("gpu_up", "1 if the GPU answers, 0 if it is lost or hung.", _GPU)
GPU_UTILIZATION = gauge("gpu_utilization_ratio", "Share of the last interval in which a kernel ran.", _GPU)
GPU_MEMORY_ACTIVITY = gauge(
    "gpu_memory_activity_ratio", "Share of the time in which memory was read or written.", _GPU
)
GPU_MEMORY_USED = gauge("gpu_memory_used_bytes", "Memory in use, without the driver's reserve.", _GPU)
GPU_MEMORY_RESERVED = gauge(
    "gpu_memory_reserved_bytes", "The driver's reserve. Free memory is capacity less used less this.", _GPU
)
GPU_MEMORY_CAPACITY = gauge("gpu_memory_capacity_bytes", "All of the GPU's memory.", _GPU)
GPU_TEMPERATURE = gauge("gpu_temperature_celsius", "Temperature of the chip.", _GPU)
GPU_POWER = gauge("gpu_power_watts", "Power drawn.", _GPU)
GPU_POWER_LIMIT = gauge("gpu_power_limit_watts", "The power limit in force.", _GPU)
GPU_SM_CLOCK = gauge("gpu_sm_clock_hertz", "Clock of the compute cores.", _GPU)
GPU_SM_ACTIVITY = gauge(
    "gpu_sm_activity_ratio", "Mean share of the multiprocessors that were busy (GPM: Hopper and newer).", _GPU
)
GPU_TENSOR_ACTIVITY = gauge(
    "gpu_tensor_activity_ratio", "Share of the time that tensor cores worked (GPM: Hopper and newer).", _GPU
)
GPU_ENCODER = gauge("gpu_encoder_utilization_ratio", "Utilisation of the video encoder.", _GPU)
GPU_DECODER = gauge("gpu_decoder_utilization_ratio", "Utilisation of the video decoder.", _GPU)

# Health
GPU_FAN = gauge("gpu_fan_speed_ratio", "The fan's speed, as a share of its highest.", _GPU)
GPU_SLOWED = gauge(
    "gpu_clocks_slowed",
    "1 while clocks are held down for this `reason`: `power` (the limit), `thermal`, `hardware` (an "
    "emergency slowdown or power brake) or `setting` (set clocks, sync boost, display). Idling is no reason.",
    (*_GPU, "reason"),
)
GPU_XID_ERRORS = counter("gpu_xid_errors_total", "XID errors that the driver reported.", (*_GPU, "xid"))
GPU_XID_LAST_SEEN = gauge(
    "gpu_xid_last_timestamp_seconds",
    "Unix time of the latest such XID error. It stays 25 hours, also while the GPU is down.",
    (*_GPU, "xid"),
)
GPU_ECC_ERRORS = counter(
    "gpu_ecc_errors_total",
    "Memory errors since the driver was loaded. `error` is `corrected` or `uncorrected`.",
    (*_GPU, "error"),
)
GPU_REMAPPED_ROWS = gauge(
    "gpu_remapped_rows", "Memory rows replaced after errors (Ampere and newer).", (*_GPU, "error")
)
GPU_RETIRED_PAGES = gauge(
    "gpu_retired_pages", "Memory pages retired after errors (before Ampere).", (*_GPU, "error")
)
GPU_REPAIR_PENDING = gauge(
    "gpu_memory_repair_pending", "1 if a row or page waits for a reset of the GPU to be replaced.", _GPU
)
GPU_REPAIR_FAILED = gauge("gpu_memory_repair_failed", "1 if a row could not be remapped.", _GPU)
GPU_PCIE_GENERATION = gauge(
    "gpu_pcie_link_generation", "The PCIe link's generation now. An idle GPU lowers it to save power.", _GPU
)
GPU_PCIE_MAX_GENERATION = gauge(
    "gpu_pcie_link_max_generation", "The highest generation that this GPU and slot allow.", _GPU
)
GPU_PCIE_WIDTH = gauge("gpu_pcie_link_lanes", "The PCIe link's width now.", _GPU)
GPU_PCIE_MAX_WIDTH = gauge("gpu_pcie_link_max_lanes", "The widest link that this GPU and slot allow.", _GPU)

# MIG, and AMD's partitions
MIG_WEIGHT = gauge("gpu_mig_weight_ratio", "The MIG instance's share of the card's compute slices.", _MIG)
MIG_UTILIZATION = gauge(
    "gpu_mig_utilization_ratio", "Utilisation of the MIG instance (GPM: Hopper and newer).", _MIG
)
MIG_SM_ACTIVITY = gauge("gpu_mig_sm_activity_ratio", "As `gpu_sm_activity_ratio`, of the instance.", _MIG)
MIG_TENSOR_ACTIVITY = gauge(
    "gpu_mig_tensor_activity_ratio", "As `gpu_tensor_activity_ratio`, of the instance.", _MIG
)
MIG_MEMORY_USED = gauge("gpu_mig_memory_used_bytes", "Memory in use on the MIG instance.", _MIG)
MIG_MEMORY_CAPACITY = gauge("gpu_mig_memory_capacity_bytes", "All of the MIG instance's memory.", _MIG)
