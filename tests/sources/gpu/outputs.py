"""Vendors' output in the forms that their tools print, with made-up values."""

import json

GPU = "GPU-11111111-2222-3333-4444-555555555555"
OTHER_GPU = "GPU-66666666-2222-3333-4444-555555555555"

NVIDIA_HEADER = (
    "index, uuid, name, driver_version, pci.bus_id, utilization.gpu [%], utilization.memory [%], "
    "memory.used [MiB], memory.total [MiB], temperature.gpu, power.draw [W], power.limit [W], "
    "clocks.current.sm [MHz], fan.speed [%]\n"
)
NVIDIA_ROW = (
    f"0, {GPU}, NVIDIA Made Up, 580.1, 00000000:17:00.0, 40 %, 7 %, 2048 MiB, 8192 MiB, 61, 150.25 W, "
    "300.00 W, 1500 MHz, 30 %\n"
)
NVIDIA_APPS = f"gpu_uuid, pid, used_gpu_memory [MiB]\n{GPU}, 100, 2000 MiB\n{GPU}, 101, [N/A]\n"
NVIDIA_LISTING = f"""GPU 0: NVIDIA Made Up (UUID: {GPU})
  MIG 1c.3g.40gb  Device  0: (UUID: MIG-a)
  MIG 2c.3g.40gb  Device  1: (UUID: MIG-b)
  MIG 1g.10gb+me  Device  2: (UUID: MIG-c)
"""


def xml(**elements):
    def element(name, content):
        if isinstance(content, list):
            return "".join(element(name, each) for each in content)
        return f"<{name}>{xml(**content) if isinstance(content, dict) else content}</{name}>\n"

    return "".join(element(name, content) for name, content in elements.items())


def nvidia_report(**changes):
    gpu = {
        "product_name": "NVIDIA Made Up",
        "uuid": GPU,
        "minor_number": 3,
        "pci": {"pci_bus_id": "00000000:17:00.0"},
        "fan_speed": "30 %",
        "fb_memory_usage": {"total": "8192 MiB", "reserved": "300 MiB", "used": "2048 MiB"},
        "utilization": {"gpu_util": "40 %", "memory_util": "7 %"},
        "temperature": {"gpu_temp": "61 C"},
        "gpu_power_readings": {"power_draw": "150.25 W", "current_power_limit": "300.00 W"},
        "module_power_readings": {"power_draw": "900.00 W"},
        "clocks": {"sm_clock": "1500 MHz"},
        "processes": {
            "process_info": [
                {"pid": 100, "type": "C", "used_memory": "2000 MiB"},
                {"pid": 101, "type": "C+G", "used_memory": "N/A"},
            ]
        },
    }
    start = '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n'
    return start + xml(nvidia_smi_log={"driver_version": "580.1", "gpu": gpu | changes})


def nvidia_answers(**changes):
    return {
        "-q*": nvidia_report(),
        "--query-gpu=*": NVIDIA_HEADER + NVIDIA_ROW,
        "--query-compute-apps=*": NVIDIA_APPS,
    } | changes


def measure(value, unit):
    return {"value": value, "unit": unit}


def amd_static(*addresses):
    gpus = [
        {"gpu": number, "asic": {"market_name": "AMD Made Up"}, "bus": {"bdf": address}}
        for number, address in enumerate(addresses)
    ]
    return json.dumps({"gpu_data": gpus})


def amd_metric(*changes):
    gpu = {
        "usage": {"gfx_activity": measure(80, "%"), "umc_activity": measure(10, "%")},
        "power": {"socket_power": measure(410, "W")},
        "temperature": {"edge": "N/A", "hotspot": measure(70, "C")},
        "mem_usage": {"total_vram": measure(8192, "MB"), "used_vram": measure(1024, "MB")},
    }
    return json.dumps([gpu | {"gpu": number} | change for number, change in enumerate(changes)])


def rocm(address, **changes):
    card = {
        "PCI Bus": address.upper(),
        "Card Series": "Made Up",
        "GPU use (%)": "55",
        "GPU memory use (%)": "99",
        "Temperature (Sensor edge) (C)": "48.0",
        "Average Graphics Package Power (W)": "N/A (Secondary die)",
        "Current Socket Graphics Package Power (W)": "120.5",
        "VRAM Total Memory (B)": "4294967296",
        "VRAM Total Used Memory (B)": "1073741824",
    }
    return json.dumps({"card0": card | changes, "system": {"Driver version": "6.8"}})


def xpu_discovery(address):
    device = {"device_id": 0, "device_name": "Intel(R) Made Up", "pci_bdf_address": address}
    return json.dumps({"device_list": [device]})


XPU_DUMP = """\
Timestamp, DeviceId, GPU Utilization (%), GPU Power (W), GPU Frequency (MHz), \
GPU Core Temperature (Celsius Degree), GPU Memory Used (MiB)
10:00:00.000,    0,  N/A,  N/A, 2000,     , 512.00
10:00:01.000,    0, 35.00, 90.50, 2000, 55.00, 512.00
"""


def gpu_top_sample(milliseconds, render, video=0.0):
    sample = {
        "period": {"duration": milliseconds, "unit": "ms"},
        "frequency": {"actual": 1100.0, "unit": "MHz"},
        "power": {"GPU": 4.5, "Package": 30.0, "unit": "W"},
        "engines": {"Render/3D/0": {"busy": render, "unit": "%"}, "Video": {"busy": video, "unit": "%"}},
        "clients": {"1": {"name": "ff{mpeg", "engine-classes": {"Video": {"busy": "159.2"}}}},
    }
    return json.dumps(sample, indent="\t")
