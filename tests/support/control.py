"""Asking the control listener."""

import treq
from prometheus_client.parser import text_string_to_metric_families


async def get(rig, path, method="GET", **headers):
    url = f"http://127.0.0.1:{rig.settings.control_port}{path}"
    response = await treq.request(method, url, headers=headers, persistent=False)
    return response.code, await response.text("utf-8")


async def measured(rig):
    _, text = await get(rig, "/metrics")
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
