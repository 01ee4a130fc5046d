"""This machine, or the container that the exporter runs in. node_exporter has the rest."""

from gputally.series import counter, gauge

CPUS = gauge("host_cpus", "CPUs that may be used. A container's quota can make it a fraction.")
CPU_USED = counter("host_cpu_used_seconds_total", "CPU time used, summed over CPUs.")
MEMORY_CAPACITY = gauge("host_memory_capacity_bytes", "The machine's memory, or the container's limit.")
MEMORY_USED = gauge("host_memory_used_bytes", "Memory in use, without cache that can be given back.")
NETWORK_RECEIVED = counter("host_network_received_bytes_total", "Bytes received from other machines.")
NETWORK_SENT = counter("host_network_sent_bytes_total", "Bytes sent to other machines.")
