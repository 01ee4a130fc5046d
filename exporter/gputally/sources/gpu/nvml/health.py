"""The readings that the accounting does not need, which are taken less often than the others."""

import pynvml

from gputally.sources.gpu.nvml.calls import Caller, percent, scaled
from gputally.sources.gpu.readings import ErrorCounts, GpuHealth

# NVML's bits. The one left out, 0x1, says that the card is idle.
_SLOWED = {"power": 0x4, "thermal": 0x20 | 0x40, "hardware": 0x8 | 0x80, "setting": 0x2 | 0x10 | 0x100}


def read_condition(call: Caller) -> dict[str, object]:
    """Temperature, clocks and the like, as fields of a GpuReading."""
    rates = call(pynvml.nvmlDeviceGetUtilizationRates)
    encoder = call(pynvml.nvmlDeviceGetEncoderUtilization)
    decoder = call(pynvml.nvmlDeviceGetDecoderUtilization)
    # Each of these has been renamed, and a driver may have either name.
    celsius = call(pynvml.nvmlDeviceGetTemperature, pynvml.NVML_TEMPERATURE_GPU)
    if celsius is None:
        celsius = call(pynvml.nvmlDeviceGetTemperatureV, pynvml.NVML_TEMPERATURE_GPU)
    reasons = call(pynvml.nvmlDeviceGetCurrentClocksEventReasons)
    if reasons is None:
        reasons = call(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons)
    return {
        "memory_activity": None if rates is None else percent(rates.memory),
        "temperature_celsius": celsius,
        "sm_clock_hertz": scaled(call(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM), 1e6),
        "encoder_utilization": percent(encoder and encoder[0]),
        "decoder_utilization": percent(decoder and decoder[0]),
        "slowed": ()
        if reasons is None
        else tuple((why, bool(reasons & bits)) for why, bits in _SLOWED.items()),
    }


def read_health(call: Caller) -> dict[str, object]:
    """Memory errors, the PCIe link, the fan and the power limit, as fields of a GpuReading."""
    ecc = [
        call(pynvml.nvmlDeviceGetTotalEccErrors, error, pynvml.NVML_VOLATILE_ECC)
        for error in (pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED)
    ]
    retired, failed = None, None
    if rows := call(pynvml.nvmlDeviceGetRemappedRows):
        pending, failed = rows[2:]
    else:
        causes = (
            pynvml.NVML_PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS,
            pynvml.NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR,
        )
        pages = [call(pynvml.nvmlDeviceGetRetiredPages, cause) for cause in causes]
        retired = _counts(*(None if each is None else len(each) for each in pages))
        pending = call(pynvml.nvmlDeviceGetRetiredPagesPendingStatus)
    health = GpuHealth(
        ecc_errors=_counts(*ecc),
        remapped_rows=_counts(*rows[:2]) if rows else None,
        retired_pages=retired,
        repair_pending=None if pending is None else bool(pending),
        repair_failed=None if failed is None else bool(failed),
        pcie_generation=call(pynvml.nvmlDeviceGetCurrPcieLinkGeneration),
        pcie_max_generation=call(pynvml.nvmlDeviceGetMaxPcieLinkGeneration),
        pcie_width=call(pynvml.nvmlDeviceGetCurrPcieLinkWidth),
        pcie_max_width=call(pynvml.nvmlDeviceGetMaxPcieLinkWidth),
    )
    return {
        "health": health,
        "fan_ratio": scaled(call(pynvml.nvmlDeviceGetFanSpeed), 0.01),  # it can pass 100%
        "power_limit_watts": scaled(call(pynvml.nvmlDeviceGetEnforcedPowerLimit), 0.001),
    }


def _counts(corrected: int | None, uncorrected: int | None) -> ErrorCounts | None:
    return None if corrected is None or uncorrected is None else ErrorCounts(corrected, uncorrected)
